import csv
from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._download import list_files, session_files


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
        folder, rows = root / "miniimagenet", []
        for split in ("train", "test"):
            with (folder / "split" / f"{split}.csv").open(encoding="utf-8-sig", newline="") as file:
                rows += [(split, row["label"], row["filename"]) for row in csv.DictReader(file)]
        labels = {name: label for label, name in enumerate(sorted({name for _, name, _ in rows}))}
        images = folder / "images"
        items = [
            Item(f"MINI-ImageNet/{split}/{name}/{file}", labels[name], images / file, test=split == "test")
            for split, name, file in rows
        ]
        return Data(list(labels), items, by_file_name=True)

    def standard_lists(self, root: Path) -> Path:
        return list_files(root, "mini_imagenet", session_files(self.benchmark.sessions))
