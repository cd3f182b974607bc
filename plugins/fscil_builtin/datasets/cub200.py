from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item

from ._download import downloading, list_files, session_files

URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
MD5 = "97eceeb196236b17998738112f37df78"


def _column(path: Path) -> dict[int, str]:
    rows = (line.split(maxsplit=1) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip())
    return {int(number): value.strip() for number, value in rows}


class Cub200(Dataset):
    """CUB-200-2011's birds, as 100 base classes and ten sessions of ten, by the standard lists."""

    paper = "Wah et al., 2011; the lists of Tao et al., 2020"
    source = f"It belongs in ROOT/CUB_200_2011, unpacked from {URL}."
    benchmark = Benchmark(
        base=100, ways=10, sessions=10, transform={"size": 224, "resize": 256, "interpolation": "bicubic"}
    )

    def load(self, root: Path) -> Data:
        tables = ("images", "image_class_labels", "train_test_split", "classes")
        files, labels, is_train, classes = (_column(root / "CUB_200_2011" / f"{table}.txt") for table in tables)
        names = {number: f"CUB_200_2011/images/{file}" for number, file in files.items()}
        items = [Item(name, int(labels[n]) - 1, root / name, test=is_train[n] == "0") for n, name in names.items()]
        return Data([classes[number] for number in sorted(classes)], items)

    def download(self, root: Path) -> None:
        from torchvision.datasets.utils import download_and_extract_archive

        with downloading(root / "CUB_200_2011", self.source) as scratch:
            download_and_extract_archive(URL, scratch, md5=MD5)

    def standard_lists(self, root: Path) -> Path:
        return list_files(root, "cub200", session_files(self.benchmark.sessions))
