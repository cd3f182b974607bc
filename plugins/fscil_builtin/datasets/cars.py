from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._matlab import read_matlab_file

_FOLDER = "stanford_cars"


def _read_items(root: Path, annotations: str, images: str, *, test: bool) -> list[Item]:
    rows = read_matlab_file(root / _FOLDER / annotations)["annotations"]
    if "class" not in rows.dtype.names:
        raise ValueError(f"{annotations} has no labels, so it is the challenge's file and not the one that is needed")
    items = []
    for row in rows:
        name = f"{_FOLDER}/{images}/{row['fname']}"
        items.append(Item(name, int(row["class"]) - 1, root / name, test=test))  # The official ids start at 1.
    return items


class Cars(Dataset):
    """Stanford Cars' 196 models, as 98 base classes and seven sessions of 14.

    As in Goswami et al. (2024), it takes each class's first training images as its shots, and squashes whole images
    to 224 pixels. That paper shuffles the classes, and here they are in their official order.
    """

    paper = "Krause et al., 2013; the protocol of Goswami et al., 2024"
    source = (
        f"Its official download is gone. Put a copy in ROOT/{_FOLDER} as torchvision lays it out, with cars_train, "
        "cars_test, devkit and cars_test_annos_withlabels.mat."
    )
    benchmark = Benchmark(
        base=98,
        ways=14,
        sessions=7,
        transform={"size": 224, "resize": 224, "squash": True, "interpolation": "bilinear"},
    )

    def load(self, root: Path) -> Data:
        classes = read_matlab_file(root / _FOLDER / "devkit/cars_meta.mat")["class_names"].tolist()
        train = _read_items(root, "devkit/cars_train_annos.mat", "cars_train", test=False)
        test = _read_items(root, "cars_test_annos_withlabels.mat", "cars_test", test=True)
        return Data(classes, train + test)
