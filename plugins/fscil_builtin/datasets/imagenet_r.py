from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item, find_images, readable_names

from ._archives import download_archive

URL = "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar"
MD5 = "a61312130a589d0ca1a8fca1f2bd3337"

_FOLDER = "imagenet-r"
_CLASS_FOLDERS = "n" + "[0-9]" * 8  # A WordNet id.
_IMAGES_PER_TEST_IMAGE = 5

_OWN_SPLIT = (
    "This copy of ImageNet-R has no train/ and test/, so every fifth image of a class is a test image. Published "
    "figures use another split of the same sizes."
)


def _class_ids(folder: Path) -> list[str]:
    names = sorted(entry.name for entry in folder.iterdir() if entry.match(_CLASS_FOLDERS))
    if not names:
        raise FileNotFoundError(f"class folder such as {folder / 'n01443537'}")
    return names


def _item(root: Path, file: Path, label: int, *, test: bool) -> Item:
    return Item(file.relative_to(root).as_posix(), label, file, test=test)


def _read_split_copy(root: Path) -> Data:
    class_ids = _class_ids(root / _FOLDER / "train")
    items = []
    for split in ("train", "test"):
        for label, name in enumerate(class_ids):
            folder = root / _FOLDER / split / name
            if not folder.is_dir():
                raise FileNotFoundError(str(folder))
            items += [_item(root, file, label, test=split == "test") for file in find_images(folder)]
    return Data(readable_names(class_ids), items, class_ids=class_ids)


def _read_official_archive(root: Path) -> Data:
    class_ids = _class_ids(root / _FOLDER)
    items = []
    for label, name in enumerate(class_ids):
        for number, file in enumerate(find_images(root / _FOLDER / name), start=1):
            items.append(_item(root, file, label, test=number % _IMAGES_PER_TEST_IMAGE == 0))
    return Data(readable_names(class_ids), items, class_ids=class_ids, notes=[_OWN_SPLIT])


class ImageNetR(Dataset):
    """ImageNet-R's drawings and other renditions of 200 classes, as 100 base classes and ten sessions of ten.

    The prompt methods use a copy with 24,000 images in train/ and 6,000 in test/, which ASP's repository links to. The
    official archive has no split, so there every fifth image is a test image, and the result says so. Classes are
    ordered by their WordNet ids.

    There are no standard shots, and the papers draw theirs at random. Use `--draw random` too: files are named by
    their style, so a class's first five are mostly of one style.
    """

    paper = "Hendrycks et al., 2021; the protocol of Liu et al., 2024 (ASP)"
    source = f"It belongs in ROOT/{_FOLDER}: ASP's copy with train/ and test/, or else unpacked from {URL}."
    benchmark = Benchmark(
        base=100,
        ways=10,
        sessions=10,
        transform={"size": 224, "resize": 256, "squash": False, "interpolation": "bicubic"},
    )

    def load(self, root: Path) -> Data:
        if (root / _FOLDER / "train").is_dir():
            return _read_split_copy(root)
        return _read_official_archive(root)

    def download(self, root: Path) -> None:
        download_archive(URL, MD5, root / _FOLDER, self.source)
