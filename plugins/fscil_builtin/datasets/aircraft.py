from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._archives import download_archive
from ._text_files import read_lines, read_table

URL = "https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz"
MD5 = "d4acdd33327262359767eeaa97a4f732"

_FOLDER = "fgvc-aircraft-2013b"


class Aircraft(Dataset):
    """FGVC-Aircraft's 100 variants, as 50 base classes and ten sessions of five.

    As in Goswami et al. (2024), it trains on the official training and validation images, takes each class's first
    ones as its shots, and squashes whole images to 224 pixels, with their copyright banners. That paper shuffles the
    classes, and here they are in their official order.
    """

    paper = "Maji et al., 2013; the protocol of Goswami et al., 2024"
    source = f"It belongs in ROOT/{_FOLDER}, unpacked from {URL}."
    benchmark = Benchmark(
        base=50,
        ways=5,
        sessions=10,
        transform={"size": 224, "resize": 224, "squash": True, "interpolation": "bilinear"},
    )

    def load(self, root: Path) -> Data:
        folder = root / _FOLDER / "data"
        classes = read_lines(folder / "variants.txt")
        items = []
        for split in ("trainval", "test"):
            for image_id, variant in read_table(folder / f"images_variant_{split}.txt").items():
                name = f"{_FOLDER}/data/images/{image_id}.jpg"
                items.append(Item(name, classes.index(variant), root / name, test=split == "test"))
        return Data(classes, items)

    def download(self, root: Path) -> None:
        download_archive(URL, MD5, root / _FOLDER, self.source)
