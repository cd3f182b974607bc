"""ImageNet-R, Stanford Cars and FGVC-Aircraft, on made-up files in their layouts, with torchvision's readers beside."""

import shutil
import tarfile

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

from builtin.splits import images_per_session, open_and_split
from fscil_builtin.datasets import imagenet_r
from fscil_plugins import run
from helpers import Pixels, digit_images

IMAGE = digit_images(3, 0, 1)[0]


def write_image(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    IMAGE.save(file, comment=str(file))  # Copies of a training image couldn't be test images.


def files_and_labels(data, *, test):
    return [(str(item.image), item.label) for item in data.items if item.test == test]


@pytest.fixture
def aircraft(tmp_path):
    """The variants aren't in name order, and their names have spaces and slashes, as the real ones do."""
    folder = tmp_path / "fgvc-aircraft-2013b/data"
    folder.mkdir(parents=True)
    variants = [f"F/A {100 - number}" for number in range(100)]
    (folder / "variants.txt").write_text("".join(f"{variant}\n" for variant in variants))
    for split, ids in (("trainval", range(600)), ("test", range(600, 800))):
        (folder / f"images_variant_{split}.txt").write_text("".join(f"{id:07} {variants[id % 100]}\n" for id in ids))
    return tmp_path


def test_aircraft_reads_what_torchvision_reads(aircraft):
    data, split = open_and_split("aircraft", aircraft)
    for name in ("trainval", "test"):
        theirs = datasets.FGVCAircraft(aircraft, name)
        assert files_and_labels(data, test=name == "test") == list(
            zip(theirs._image_files, theirs._labels, strict=True)
        )
        assert data.classes == theirs.classes
    assert images_per_session(split) == [300] + [25] * 10


def test_aircraft_lists_saved_on_windows_give_the_same(aircraft):
    expected = open_and_split("aircraft", aircraft)[1]
    for file in aircraft.glob("*/data/*.txt"):
        file.write_bytes((file.read_text() + "\n").replace("\n", " \r\n").encode("utf-8-sig"))
    assert open_and_split("aircraft", aircraft)[1] == expected


def write_annotations(file, count, *, labelled=True):
    rows = np.array([(1 + row % 196, f"{row + 1:05}.jpg") for row in range(count)], [("class", "O"), ("fname", "O")])
    savemat(
        file, {"annotations": rows if labelled else np.array([(name,) for name in rows["fname"]], [("fname", "O")])}
    )


@pytest.fixture
def cars(tmp_path):
    folder = tmp_path / "stanford_cars"
    for name in ("devkit", "cars_train", "cars_test"):
        (folder / name).mkdir(parents=True)
    savemat(folder / "devkit/cars_meta.mat", {"class_names": np.array([f"Car {n} 2012" for n in range(196)], object)})
    write_annotations(folder / "devkit/cars_train_annos.mat", 6 * 196)
    write_annotations(folder / "cars_test_annos_withlabels.mat", 2 * 196)
    return tmp_path


def test_cars_reads_what_torchvision_reads(cars):
    data, split = open_and_split("cars", cars)
    for name in ("train", "test"):
        theirs = datasets.StanfordCars(cars, name)
        assert files_and_labels(data, test=name == "test") == theirs._samples
        assert data.classes == theirs.classes
    assert images_per_session(split) == [6 * 98] + [70] * 7


def test_cars_names_a_test_file_without_labels_or_cut_off(fscil, cars):
    file = cars / "stanford_cars/cars_test_annos_withlabels.mat"
    write_annotations(file, 10, labelled=False)
    assert fscil("data", "check", "cars", "--root", cars).refused(f"{file.name} has no labels")
    file.write_bytes(file.read_bytes()[:300])
    assert fscil("data", "check", "cars", "--root", cars).refused(f"{file.name} is damaged")


WORDNET_IDS = [f"n{number:08}" for number in range(1, 4)]
THREE_CLASSES = {"base": 2, "ways": 1, "shots": 2}


@pytest.fixture
def official_imagenet_r(tmp_path):
    for name in WORDNET_IDS:
        for number in range(10):
            write_image(tmp_path / f"official/imagenet-r/{name}/art_{number}.jpg")
    (tmp_path / "official/imagenet-r/README.txt").write_text("The archive has this beside its classes.")
    return tmp_path / "official"


def test_imagenet_r_follows_the_folders_of_a_split_copy(tmp_path):
    for name in WORDNET_IDS:
        for file in ("train/{}/toy_1.jpg", "train/{}/art_2.jpg", "test/{}/art_1.jpg"):
            write_image(tmp_path / "imagenet-r" / file.format(name))
    data, _ = open_and_split("imagenet-r", tmp_path, **THREE_CLASSES)
    for name in ("train", "test"):
        assert files_and_labels(data, test=name == "test") == datasets.ImageFolder(tmp_path / "imagenet-r" / name).imgs
    assert not data.notes

    shutil.rmtree(tmp_path / "imagenet-r/test")
    with pytest.raises(Exception, match=r"found no .*test/n00000001"):
        open_and_split("imagenet-r", tmp_path)


def test_imagenet_r_holds_out_a_fifth_of_the_official_archive_and_says_so(official_imagenet_r, cache):
    data, _ = open_and_split("imagenet-r", official_imagenet_r, **THREE_CLASSES)
    assert [item.image.name for item in data.items if item.test] == ["art_4.jpg", "art_9.jpg"] * 3
    result = run([Pixels, "np"], dataset="imagenet-r", root=official_imagenet_r, **THREE_CLASSES)
    assert "Published figures use another split" in result["notes"][0]


def test_imagenet_r_is_downloaded_and_unpacked(official_imagenet_r, tmp_path, server, monkeypatch):
    served, address = server
    with tarfile.open(served / "imagenet-r.tar", "w") as archive:
        archive.add(official_imagenet_r / "imagenet-r", "imagenet-r")
    monkeypatch.setattr(imagenet_r, "URL", f"{address}/imagenet-r.tar")
    monkeypatch.setattr(imagenet_r, "MD5", None)
    imagenet_r.ImageNetR().download(tmp_path / "root")
    assert len(imagenet_r.ImageNetR().load(tmp_path / "root").items) == 30
