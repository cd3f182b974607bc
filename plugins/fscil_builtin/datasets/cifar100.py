import pickle
from pathlib import Path
from typing import Any

from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item

from ._download import downloading, list_files, session_files

_ARRAY_PARTS = {"_reconstruct", "_frombuffer", "ndarray", "dtype"}


class _ArrayUnpickler(pickle.Unpickler):
    """The official files are pickles, which could run code. These may build arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode") or (module.split(".")[0] == "numpy" and name in _ARRAY_PARTS):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"it holds a {module}.{name}")


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return dict(_ArrayUnpickler(file, encoding="latin1").load())
        except (pickle.UnpicklingError, EOFError) as error:
            raise FscilError(f"{path} is damaged or no CIFAR-100 file: {error}. Download it again.") from error


class Cifar100(Dataset):
    """CIFAR-100, as 60 base classes and eight sessions of five, by the standard lists."""

    paper = "Krizhevsky, 2009; the lists of Tao et al., 2020"
    source = "It belongs in ROOT/cifar-100-python: the Python version from cs.toronto.edu/~kriz/cifar.html."
    benchmark = Benchmark(
        base=60,
        ways=5,
        sessions=8,
        transform={"size": 32, "resize": 32, "mean": (0.507, 0.487, 0.441), "std": (0.267, 0.256, 0.276)},
        small_images=True,
    )

    def load(self, root: Path) -> Data:
        folder, items = root / "cifar-100-python", []
        for split, prefix in (("train", ""), ("test", "test/")):
            content = _read(folder / split)
            pixels = content["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            labels = enumerate(content["fine_labels"])
            items += [Item(f"{prefix}{row}", label, pixels[row], split == "test") for row, label in labels]
        return Data(_read(folder / "meta")["fine_label_names"], items)

    def download(self, root: Path) -> None:
        from torchvision import datasets

        with downloading(root / "cifar-100-python", self.source) as scratch:
            datasets.CIFAR100(scratch, download=True)

    def standard_lists(self, root: Path) -> Path:
        return list_files(root, "cifar100", session_files(self.benchmark.sessions))
