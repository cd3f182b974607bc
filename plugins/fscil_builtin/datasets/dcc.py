import csv
import errno
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, find_images, readable_names

from ._archives import downloading

FINDINGS = ("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumothorax")

# Kaggle's copy has the first name, and NIH's own folder the second.
_CHESTX_TABLES = ("Data_Entry_2017.csv", "Data_Entry_2017_v2020.csv")

_TRAIN_IMAGES = 80
_TEST_IMAGES = 40
_PATIENTS_PER_TEST_PATIENT = 3


@attrs.frozen
class _ClassFiles:
    """One class's name, with its training and test images."""

    name: str
    train: list[Path]
    test: list[Path]

    @property
    def is_complete(self) -> bool:
        return len(self.train) == _TRAIN_IMAGES and len(self.test) == _TEST_IMAGES


def _in_hash_order(files: Iterable[Path]) -> list[Path]:
    """Sort the files into an order that is the same everywhere, and unrelated to how the images were collected."""
    return sorted(files, key=lambda file: hashlib.sha256(file.name.encode()).digest())


def _read_class_folders(folder: Path) -> list[_ClassFiles]:
    classes = []
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith((".", "__")):
            files = _in_hash_order(find_images(child))
            test = files[:_TEST_IMAGES]
            train = files[_TEST_IMAGES : _TEST_IMAGES + _TRAIN_IMAGES]
            classes.append(_ClassFiles(child.name, train, test))
    return classes


def _read_chestx(folder: Path) -> list[_ClassFiles]:
    """Read the images that show exactly one of the findings. They are split by patient, so none is on both sides."""
    tables = [folder / name for name in _CHESTX_TABLES]
    table = next((table for table in tables if table.exists()), tables[0])
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = {row["Image Index"]: row for row in csv.DictReader(file)}

    train: dict[str, list[Path]] = {finding: [] for finding in FINDINGS}
    test: dict[str, list[Path]] = {finding: [] for finding in FINDINGS}
    for image in _in_hash_order(folder.rglob("*.png")):
        row = rows.pop(image.name, None)  # Taking the row out skips any second copy of the image.
        if row is None or row["Finding Labels"] not in FINDINGS:
            continue
        finding = row["Finding Labels"]
        if int(row["Patient ID"]) % _PATIENTS_PER_TEST_PATIENT == 0:
            test[finding].append(image)
        else:
            train[finding].append(image)
    return [_ClassFiles(finding, train[finding][:_TRAIN_IMAGES], test[finding][:_TEST_IMAGES]) for finding in FINDINGS]


@attrs.frozen
class _Domain:
    """One of the three data sets that DCC combines.

    Attributes:
        name: the prefix of its classes' ids.
        wording: a class's name, with `{}` for what its folder or finding is called.
        folder: where it lies under the root.
        read: the function that lists its classes.
        base_classes: the number of classes that it contributes to the base session.
        ways: the number of classes that it contributes to each later session.
    """

    name: str
    wording: str
    folder: str
    read: Callable[[Path], list[_ClassFiles]]
    base_classes: int
    ways: int

    def classes_after(self, session: int) -> int:
        """Return how many of its classes have been seen after this session. The base session is session 0."""
        return self.base_classes + session * self.ways

    def classes_of(self, session: int) -> slice:
        if session == 0:
            return slice(0, self.base_classes)
        return slice(self.classes_after(session - 1), self.classes_after(session))


_DOMAINS = (
    _Domain("dtd", "{} texture", "dtd/dtd/images", _read_class_folders, base_classes=37, ways=2),
    _Domain("plantvillage", "{} leaf", "plantvillage", _read_class_folders, base_classes=28, ways=2),
    _Domain("chestx", "chest X-ray with {}", "chestx", _read_chestx, base_classes=2, ways=1),
)


def _items(root: Path, label: int, files: _ClassFiles) -> list[Item]:
    train = [Item(file.relative_to(root).as_posix(), label, file) for file in files.train]
    test = [Item(file.relative_to(root).as_posix(), label, file, test=True) for file in files.test]
    return train + test


class Dcc(Dataset):
    """Textures, crop diseases and chest X-rays, as 67 base classes and five sessions of five.

    Section 4.1 of the base-bias paper gives the counts but no lists. Here, each domain's classes are taken in name
    order. A class has 80 training and 40 test images, which are chosen by a hash of their file names.
    """

    paper = "The base-bias paper, section 4.1; Cimpoi et al., 2014; Mohanty et al., 2016; Wang et al., 2017"
    source = (
        "DTD, which can be downloaded for you, belongs in ROOT/dtd/dtd/images. The 38 class folders of raw/color in "
        "github.com/spMohanty/PlantVillage-Dataset belong in ROOT/plantvillage. Data_Entry_2017_v2020.csv (or the "
        "older Data_Entry_2017.csv) and the PNG images of nihcc.app.box.com/v/ChestXray-NIHCC belong in ROOT/chestx, "
        "where the images may lie at any depth."
    )
    benchmark = Benchmark(base=67, ways=5, sessions=5, transform={"size": 224, "resize": 224, "squash": True})

    def load(self, root: Path) -> Data:
        folders = [root / domain.folder for domain in _DOMAINS]
        absent_folders = [str(folder) for folder in folders if not folder.is_dir()]
        if absent_folders:
            raise FileNotFoundError(errno.ENOENT, "No such folder", " or ".join(absent_folders))
        classes_by_domain = {domain: domain.read(root / domain.folder) for domain in _DOMAINS}
        self._require_complete(classes_by_domain)

        class_names: list[str] = []
        class_ids = []
        items = []
        for session in range(1 + self.benchmark.sessions):
            for domain, classes in classes_by_domain.items():
                names = readable_names([files.name for files in classes])
                for files, name in list(zip(classes, names, strict=True))[domain.classes_of(session)]:
                    items += _items(root, len(class_names), files)
                    class_names.append(domain.wording.format(name))
                    class_ids.append(f"{domain.name}/{files.name}")
        return Data(class_names, items, class_ids=class_ids)

    def _require_complete(self, classes_by_domain: dict[_Domain, list[_ClassFiles]]) -> None:
        problems = []
        for domain, classes in classes_by_domain.items():
            expected_classes = domain.classes_after(self.benchmark.sessions)
            if len(classes) != expected_classes:
                problems.append(f"{domain.name} has {len(classes)} classes, not {expected_classes}")
            incomplete = [files.name for files in classes if not files.is_complete]
            if incomplete:
                problems.append(
                    f"{domain.name} has fewer than {_TRAIN_IMAGES} training or {_TEST_IMAGES} test images of "
                    f"{', '.join(incomplete)}"
                )
        if problems:
            raise FscilError(f"dcc is incomplete: {'; '.join(problems)}. {self.source}")

    def download(self, root: Path) -> None:
        if not (root / "dtd").exists():
            from torchvision import datasets

            with downloading(root / "dtd", self.source) as scratch:
                datasets.DTD(scratch, download=True)
