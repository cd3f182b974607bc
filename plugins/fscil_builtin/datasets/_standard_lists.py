"""The field's standard index lists, which are downloaded and checked by their digests."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import attrs

from fscil_plugins import FscilError

from .._download import download
from ._archives import downloading

# These are the lists of Tao et al. (2020), as the CEC repository publishes them under the MIT licence.
LISTS_URL = (
    "https://raw.githubusercontent.com/icoz69/CEC-CVPR2021/dc262374125418c7aadf00cac30bbb686a5859b6/data/index_list"
)


@attrs.frozen
class _List:
    """One session's list: the start of the SHA-256 of its first line, and the SHA-256 of all its lines."""

    first_line: str
    all_lines: str

    def is_in(self, file: Path) -> bool:
        return _digest(_lines(file)) == self.all_lines

    def is_broken_in(self, file: Path) -> bool:
        """Say whether a file is this list with a part missing or changed, and not another list altogether."""
        lines = _lines(file)
        starts_alike = len(lines) <= 1 or _digest(lines[:1]).startswith(self.first_line)
        return starts_alike and not self.is_in(file)


_LISTS = {
    "cifar100": (
        _List("28abed2c", "d9d06f3db55486c009d5be9f003292446e7604dbfda4feb2274a8c406b2229d9"),
        _List("23c3f025", "d823a3a143f291867554636b49cff912f63b34cc1994aa4de8124b9bd72176c9"),
        _List("94e9d9c1", "1b36013a1b11413e571deeeec59611503652e0e0ca61916ad1ac4321a1ad65bd"),
        _List("3d482755", "fe5508340ece06fd456f1e9255f6e4e0f45af3d6ad8a304be90fc71b65e18a05"),
        _List("af2b05a3", "92b9b710e3f7b8e3979300458aec2074e5d62ccfc0c19c149ada3940857c9bdd"),
        _List("42ca6036", "30474d8f79990d3cc57345024f9c59e46e7da69bccff93acf634cf3d55dc022d"),
        _List("9ad735dc", "23919c3c7de9a26a43ada6ee67b6526ca1464e3b5184cc36a58de02a6333769b"),
        _List("06a86cdc", "db8f0aff7609e2e6a5ffd2dfacda67deafedb5238a91c83e40e7854cc44ec82d"),
        _List("39a64e51", "9ad2eaaeb7b298cb0ee3a5023d2045fa668d034d1b6d2319c6914e95f8b8b5df"),
    ),
    "cub200": (
        _List("35c76adc", "8ff06fb1d506efa57189f841414c68d0c9ab69b824787ef4fff246a44ad65ebf"),
        _List("93b16006", "2873ab4cf7acd513150a6aa7b2d704e857dbe24ddd0212401ddf969df1f0434d"),
        _List("6388aaae", "80f7bf4bb6eaea6e14873ef268ed5a9dfaea44c32c2a97553d4fe4a1b2bdb27b"),
        _List("e15e60d0", "36324270d6b8476d655d3879bc2d61bcd5975e33cdc4c65224ed58d0c801a9f0"),
        _List("8707670f", "a0ebf6aa3e7ac6a0d7c1c0f6e16ef14fbd4c9b8a83ddfddaaf197fa7fa59cf88"),
        _List("420d558f", "5fdcc751f3ad85393547e0818abec483eee5b62a74e387ed4895417cf6aa9563"),
        _List("b0fe47a2", "4eb4c5ef46aa39b010a48b647040ff5cde6bbdc0cdd055785d33f38f939f0f0c"),
        _List("e6f79f0c", "24ebf17528cb58c131c4ca6bc238bab1616632b2afd20505402aed1d13916ef0"),
        _List("07717a4a", "d6f93d9d189da8a839a7d0b0c26301f108e6235dac5a251dc7a89a45d38e074b"),
        _List("132ac885", "18b0c14c5da5c12c45bd7dae0a0bfc3bcd51a38865cb336d660af30f3acdd667"),
        _List("5461bdf3", "7503528e1a58c93aaaebbcb1ff4f1e4088e7b270983ecbdff8b08f09b42a65b4"),
    ),
    "mini_imagenet": (
        _List("36732a06", "d4f06b587b73319c0617dc429d390bbdb768d233adb52cbdce626bd374e3e9bd"),
        _List("48411738", "35a276f4c95becb9076a2fbc6c3293c53b6dac35fc47c716227ddba34f3a0699"),
        _List("e9ac21c6", "44cbc7c5c449318824f3021107426881777261cc69a7916bf83c7649f2104480"),
        _List("5e3e6d39", "ced9d2367bf60f32530d03101634d8cdee519b16e25cf1b6237f0941ed49a70a"),
        _List("ca5af6fc", "812af6859f4f865109739df2590ed58868154002d6371a319a04ddb05fab36f3"),
        _List("09dbde28", "95a6a0bd08513a79a047f23db6000b645329e2a5baa9035cef65e7459529bf5f"),
        _List("3b8b939d", "0bedc2922de715cd13e0644b8fa3404df96721e3dcde2c16e73d9293a8218bf9"),
        _List("f1300eb5", "117b4a22dceea59be36786153e4e488ae0de9bbe2ffd571eed508233891e4f86"),
        _List("e765118c", "3d5d5c14a8a197e0b701c886eab55f76cef1a8fdc343847bd76047f90b7a2762"),
    ),
}


def fetch_index_lists(root: Path, name: str) -> Path:
    """Return the folder `root/index_list/name`, and download its lists first if it is absent."""
    folder = root / "index_list" / name
    # The base session's list has the number 1.
    lists = {f"session_{number}.txt": expected for number, expected in enumerate(_LISTS[name], start=1)}
    if not folder.exists():
        _download_lists(folder, lists)
    elif not all(expected.is_in(folder / file) for file, expected in lists.items()):
        _check_users_lists(folder, lists)
    return folder


def _download_lists(folder: Path, lists: dict[str, _List]) -> None:
    name = folder.name
    remedy = f"Copy data/index_list/{name} of github.com/icoz69/CEC-CVPR2021 to {folder}, or pass --index-list."
    with downloading(folder, remedy) as scratch:
        (scratch / name).mkdir()
        for file, expected in lists.items():
            download(f"{LISTS_URL}/{name}/{file}", scratch / name / file)
            if not expected.is_in(scratch / name / file):
                raise ValueError(f"{file} is cut off, or is not the standard list")


def _check_users_lists(folder: Path, lists: dict[str, _List]) -> None:
    if broken := [file for file, expected in lists.items() if expected.is_broken_in(folder / file)]:
        raise FscilError(
            f"{folder / broken[0]} is missing, cut off or changed. Delete its folder to download the standard lists "
            "again, or pass that folder as --index-list to use it as it is."
        )


def notes_on_index_lists(folder: Path, name: str) -> list[str]:
    """Return a note unless a folder has just the standard lists. A test.txt would replace the standard test images."""
    lists = _LISTS[name]
    has_all = all(expected.is_in(folder / f"session_{number}.txt") for number, expected in enumerate(lists, start=1))
    if has_all and not any((folder / file).exists() for file in ("test.txt", f"session_{len(lists) + 1}.txt")):
        return []
    return ["The index lists are not the standard ones, so these figures can't stand beside published ones."]


def _lines(file: Path) -> list[str]:
    """Return a list's lines, whatever ends them. None of the standard lines has a space."""
    return file.read_text(encoding="utf-8-sig", errors="replace").split() if file.is_file() else []


def _digest(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
