from pathlib import Path

from fscil_plugins import Benchmark, Data, Dataset, Item, readable_names

from ._archives import download_archive
from ._standard_lists import fetch_index_lists, notes_on_index_lists
from ._text_files import read_table

URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
MD5 = "97eceeb196236b17998738112f37df78"


class Cub200(Dataset):
    """CUB-200-2011's birds, as 100 base classes and ten sessions of ten, by the standard lists.

    Test images are resized with the bicubic filter, which the pretrained backbones expect. The code of CEC, FACT, SAVC
    and ALICE uses the bilinear one.
    """

    paper = "Wah et al., 2011; the lists of Tao et al., 2020"
    source = f"It belongs in ROOT/CUB_200_2011, unpacked from {URL}."
    benchmark = Benchmark(
        base=100,
        ways=10,
        sessions=10,
        transform={"size": 224, "resize": 256, "squash": False, "interpolation": "bicubic"},
    )

    def load(self, root: Path) -> Data:
        folder = root / "CUB_200_2011"
        files = read_table(folder / "images.txt")
        class_ids = read_table(folder / "image_class_labels.txt")
        training_flags = read_table(folder / "train_test_split.txt")
        class_names = read_table(folder / "classes.txt")

        items = []
        for image_id, file in files.items():
            name = f"CUB_200_2011/images/{file}"
            label = int(class_ids[image_id]) - 1  # The official ids start at 1.
            items.append(Item(name, label, root / name, test=training_flags[image_id] == "0"))
        folder_names = [class_names[class_id] for class_id in sorted(class_names, key=int)]
        return Data(readable_names(folder_names), items, class_ids=folder_names)

    def download(self, root: Path) -> None:
        download_archive(URL, MD5, root / "CUB_200_2011", self.source)

    def standard_lists(self, root: Path) -> Path:
        return fetch_index_lists(root, "cub200")

    def notes_on_lists(self, folder: Path) -> list[str]:
        return notes_on_index_lists(folder, "cub200")
