from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._download import downloading

_CLASSES, _TEST_IMAGES, _MOVED_TO_TRAINING = 100, 20, 20


class Flowers102(Dataset):
    """Oxford's 102 flowers, as 60 base classes and eight sessions of five.

    The base-bias paper doesn't publish its lists, so these are our own. With files in name order, a class is tested on
    its first 20 official test images, and trains on its official training and then validation images. A base class
    also trains on up to 20 of its remaining test images. Classes are named by their official numbers.
    """

    paper = "Nilsback and Zisserman, 2008"
    source = "It belongs in ROOT/flowers-102, as torchvision lays it out from robots.ox.ac.uk/~vgg/data/flowers/102."
    benchmark = Benchmark(
        base=60, ways=5, sessions=8, transform={"size": 224, "resize": 256, "interpolation": "bicubic"}
    )

    def load(self, root: Path) -> Data:
        from scipy.io import loadmat

        folder = root / "flowers-102"
        with (folder / "setid.mat").open("rb") as splits, (folder / "imagelabels.mat").open("rb") as classes:
            ids, labels = loadmat(splits, squeeze_me=True), loadmat(classes, squeeze_me=True)["labels"].tolist()
        items = []
        for label in range(_CLASSES):
            train, valid, test = (
                sorted(number for number in ids[split].tolist() if labels[number - 1] == label + 1)
                for split in ("trnid", "valid", "tstid")
            )
            moved = test[_TEST_IMAGES:][:_MOVED_TO_TRAINING] if label < self.benchmark.base else []
            for numbers, is_test in ((train + valid + moved, False), (test[:_TEST_IMAGES], True)):
                names = [f"flowers-102/jpg/image_{number:05}.jpg" for number in numbers]
                items += [Item(name, label, root / name, is_test) for name in names]
        return Data([f"flower {label + 1}" for label in range(_CLASSES)], items)

    def download(self, root: Path) -> None:
        from torchvision import datasets

        with downloading(root / "flowers-102", self.source) as scratch:
            datasets.Flowers102(scratch, download=True)
