import csv
from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item, readable_names

from ._standard_lists import fetch_index_lists, notes_on_index_lists


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class MiniImageNet(Dataset):
    """miniImageNet, as 60 base classes and eight sessions of five, by the standard lists."""

    paper = "Vinyals et al., 2016; the lists of Tao et al., 2020"
    source = (
        "ImageNet's terms keep it from being downloaded for you. It belongs in ROOT/miniimagenet, with images/ and "
        "split/{train,test}.csv, as github.com/icoz69/CEC-CVPR2021 describes."
    )
    benchmark = Benchmark(
        base=60,
        ways=5,
        sessions=8,
        transform={"size": 84, "resize": 92, "squash": True, "interpolation": "bilinear"},
        small_images=True,
        contained_in="ImageNet",
    )

    def load(self, root: Path) -> Data:
        folder = root / "miniimagenet"
        train_rows = _read_csv(folder / "split/train.csv")
        test_rows = _read_csv(folder / "split/test.csv")
        class_ids = sorted({row["label"] for row in train_rows + test_rows})
        labels = {class_id: label for label, class_id in enumerate(class_ids)}

        image_folder = folder / "images"
        items = []
        for split, rows in (("train", train_rows), ("test", test_rows)):
            for row in rows:
                class_id = row["label"]
                file_name = row["filename"]
                name = f"MINI-ImageNet/{split}/{class_id}/{file_name}"
                items.append(Item(name, labels[class_id], image_folder / file_name, test=split == "test"))
        return Data(readable_names(class_ids), items, class_ids=class_ids, by_file_name=True)

    def standard_lists(self, root: Path) -> Path:
        return fetch_index_lists(root, "mini_imagenet")

    def notes_on_lists(self, folder: Path) -> list[str]:
        return notes_on_index_lists(folder, "mini_imagenet")
