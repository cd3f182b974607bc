import csv
import errno
import hashlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, find_images

from ._download import downloading

FINDINGS = ("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumothorax")
_TRAIN, _TEST = 80, 40

# Each part's classes in the base session, and in each later one.
_SHARES = {"dtd": (37, 2), "plantvillage": (28, 2), "chestx": (2, 1)}

Split = tuple[list[Path], list[Path]]


def _mixed(files: Iterable[Path]) -> list[Path]:
    """An order that is the same everywhere, and unrelated to how the images were collected."""
    return sorted(files, key=lambda file: hashlib.sha256(file.name.encode()).digest())


def read_class_folders(folder: Path) -> dict[str, Split]:
    classes = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith((".", "__")):
            files = _mixed(find_images(child))
            classes[child.name] = files[_TEST:][:_TRAIN], files[:_TEST]
    return classes


def read_chestx(folder: Path) -> dict[str, Split]:
    """Single-label images of the seven findings. Every third patient is for testing, so that none is in both."""
    with (folder / "Data_Entry_2017.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["Image Index"]: row for row in csv.DictReader(file)}
    classes: dict[str, Split] = {finding: ([], []) for finding in FINDINGS}
    for image in _mixed(folder.rglob("*.png")):
        row = rows.pop(image.name, None)
        if row and row["Finding Labels"] in classes:
            classes[row["Finding Labels"]][int(row["Patient ID"]) % 3 == 0].append(image)
    return {finding: (train[:_TRAIN], test[:_TEST]) for finding, (train, test) in classes.items()}


class Dcc(Dataset):
    """Textures, crop diseases and chest X-rays, as 67 base classes and five sessions of five.

    Section 4.1 of the base-bias paper gives the counts but no lists. Here each part's classes go in name order, and a
    class has 80 training and 40 test images, chosen by a hash of their file names.
    """

    paper = (
        "Overcoming bias towards base sessions in FSCIL; Cimpoi et al., 2014; Mohanty et al., 2016; Wang et al., 2017"
    )
    source = (
        "DTD, which can be downloaded for you, belongs in ROOT/dtd/dtd/images. The 38 class folders of raw/color in "
        "github.com/spMohanty/PlantVillage-Dataset belong in ROOT/plantvillage. Data_Entry_2017.csv and the PNG "
        "images, at any depth, of nihcc.app.box.com/v/ChestXray-NIHCC belong in ROOT/chestx."
    )
    benchmark = Benchmark(base=67, ways=5, sessions=5, transform={"size": 224, "resize": 224, "squash": True})

    def load(self, root: Path) -> Data:
        folders = {"dtd": root / "dtd/dtd/images", "plantvillage": root / "plantvillage", "chestx": root / "chestx"}
        if absent := [str(folder) for folder in folders.values() if not folder.is_dir()]:
            raise FileNotFoundError(errno.ENOENT, "No such folder", " or ".join(absent))
        parts = {name: (read_chestx if name == "chestx" else read_class_folders)(f) for name, f in folders.items()}
        self._check(parts)
        remaining = {name: iter(classes.items()) for name, classes in parts.items()}
        chosen = [
            (f"{part}/{name}", split)
            for session in range(self.benchmark.sessions + 1)
            for part, share in _SHARES.items()
            for name, split in itertools.islice(remaining[part], share[session > 0])
        ]
        items = [
            Item(file.relative_to(root).as_posix(), label, file, test=bool(is_test))
            for label, (_, split) in enumerate(chosen)
            for is_test, files in enumerate(split)
            for file in files
        ]
        return Data([name for name, _ in chosen], items)

    def _check(self, parts: dict[str, dict[str, Split]]) -> None:
        problems = []
        for part, (base, later) in _SHARES.items():
            if len(parts[part]) != (wanted := base + later * self.benchmark.sessions):
                problems.append(f"{part} has {len(parts[part])} classes, not {wanted}")
            if short := [name for name, split in parts[part].items() if tuple(map(len, split)) != (_TRAIN, _TEST)]:
                problems.append(f"{part} has under {_TRAIN} training or {_TEST} test images of {', '.join(short)}")
        if problems:
            raise FscilError(f"dcc is incomplete: {'; '.join(problems)}. {self.source}")

    def download(self, root: Path) -> None:
        if not (root / "dtd").exists():
            from torchvision import datasets

            with downloading(root / "dtd", self.source) as scratch:
                datasets.DTD(scratch, download=True)
