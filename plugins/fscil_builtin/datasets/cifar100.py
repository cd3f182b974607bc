import pickle
from pathlib import Path
from typing import Any

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, readable_names

from ._archives import downloading
from ._standard_lists import fetch_index_lists, notes_on_index_lists

_IMAGE_SHAPE = (3, 32, 32)
_NUMPY_ARRAY_BUILDERS = {"_reconstruct", "_frombuffer", "ndarray", "dtype"}


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that can build arrays and nothing else. The official files are pickles, which could run code."""

    def find_class(self, module: str, name: str) -> Any:
        builds_bytes = module == "_codecs" and name == "encode"
        builds_array = module.split(".")[0] == "numpy" and name in _NUMPY_ARRAY_BUILDERS
        if not (builds_bytes or builds_array):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        # NumPy 2 renamed the module that the files refer to.
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _read_pickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return dict(_ArrayUnpickler(file, encoding="latin1").load())
        except (pickle.UnpicklingError, EOFError) as error:
            raise FscilError(f"{path} is damaged or is not a CIFAR-100 file: {error}. Download it again.") from error


def _read_items(path: Path, *, name_prefix: str, test: bool) -> list[Item]:
    """Read one split. An item is named by its row in the file, which is how the standard lists refer to it."""
    content = _read_pickle(path)
    images = content["data"].reshape(-1, *_IMAGE_SHAPE).transpose(0, 2, 3, 1)
    items = []
    for row, label in enumerate(content["fine_labels"]):
        items.append(Item(f"{name_prefix}{row}", label, images[row], test=test))
    return items


class Cifar100(Dataset):
    """CIFAR-100, as 60 base classes and eight sessions of five, by the standard lists."""

    paper = "Krizhevsky, 2009; the lists of Tao et al., 2020"
    source = "The Python version from cs.toronto.edu/~kriz/cifar.html belongs in ROOT/cifar-100-python."
    benchmark = Benchmark(
        base=60,
        ways=5,
        sessions=8,
        transform={"size": 32, "resize": 32, "mean": (0.507, 0.487, 0.441), "std": (0.267, 0.256, 0.276)},
        small_images=True,
    )

    def load(self, root: Path) -> Data:
        folder = root / "cifar-100-python"
        train_items = _read_items(folder / "train", name_prefix="", test=False)
        test_items = _read_items(folder / "test", name_prefix="test/", test=True)
        class_ids = _read_pickle(folder / "meta")["fine_label_names"]
        return Data(readable_names(class_ids), train_items + test_items, class_ids=class_ids)

    def download(self, root: Path) -> None:
        from torchvision import datasets

        with downloading(root / "cifar-100-python", self.source) as scratch:
            datasets.CIFAR100(scratch, download=True)

    def standard_lists(self, root: Path) -> Path:
        return fetch_index_lists(root, "cifar100")

    def notes_on_lists(self, folder: Path) -> list[str]:
        return notes_on_index_lists(folder, "cifar100")
