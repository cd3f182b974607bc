from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._archives import downloading
from ._flower_names import FLOWER_NAMES
from ._matlab import read_matlab_file

_CLASSES = 100
_TEST_IMAGES = 20
_EXTRA_BASE_IMAGES = 20


def _item(root: Path, image_id: int, label: int, *, test: bool) -> Item:
    name = f"flowers-102/jpg/image_{image_id:05}.jpg"
    return Item(name, label, root / name, test=test)


class Flowers102(Dataset):
    """Oxford's 102 flowers, as 60 base classes and eight sessions of five.

    The base-bias paper doesn't publish its lists, so these are this project's own. With its files in name order, a
    class is tested on its first 20 official test images. It trains on its official training images, followed by its
    validation images. A base class also trains on up to 20 of its remaining test images.
    """

    paper = "Nilsback and Zisserman, 2008"
    source = "It belongs in ROOT/flowers-102, as torchvision lays it out from robots.ox.ac.uk/~vgg/data/flowers/102."
    benchmark = Benchmark(
        base=60, ways=5, sessions=8, transform={"size": 224, "resize": 256, "squash": False, "interpolation": "bicubic"}
    )

    def load(self, root: Path) -> Data:
        splits = read_matlab_file(root / "flowers-102/setid.mat")
        class_ids = read_matlab_file(root / "flowers-102/imagelabels.mat")["labels"].tolist()

        def image_ids(split: str, label: int) -> list[int]:
            # The official ids of both images and classes start at 1.
            return sorted(image_id for image_id in splits[split].tolist() if class_ids[image_id - 1] == label + 1)

        items = []
        for label in range(_CLASSES):
            official_test_ids = image_ids("tstid", label)
            test_ids = official_test_ids[:_TEST_IMAGES]
            train_ids = image_ids("trnid", label) + image_ids("valid", label)
            if label < self.benchmark.base:
                train_ids += official_test_ids[_TEST_IMAGES : _TEST_IMAGES + _EXTRA_BASE_IMAGES]
            items += [_item(root, image_id, label, test=False) for image_id in train_ids]
            items += [_item(root, image_id, label, test=True) for image_id in test_ids]
        return Data(FLOWER_NAMES[:_CLASSES], items)

    def download(self, root: Path) -> None:
        from torchvision import datasets

        with downloading(root / "flowers-102", self.source) as scratch:
            datasets.Flowers102(scratch, download=True)
