import collections
import csv
import os

import pytest

from builtin.splits import images_per_session, open_and_split
from fscil_builtin.datasets.dcc import FINDINGS, _read_chestx
from fscil_plugins import FscilError
from helpers import digit_images

IMAGES_PER_FINDING = 140


def write_class_folders(folder, prefix, classes, image):
    for label in range(classes):
        class_folder = folder / f"{prefix}{label:02}"
        class_folder.mkdir(parents=True)
        for number in range(120):
            os.link(image, class_folder / f"{number}.png")


def write_chestx(folder, image):
    """Each patient has two images, whose names start with the patient's number."""
    (folder / "images").mkdir(parents=True)
    findings = [*FINDINGS, "Mass|Nodule", "No Finding"]
    with (folder / "Data_Entry_2017.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Image Index", "Finding Labels", "Patient ID"])
        for number in range(len(findings) * IMAGES_PER_FINDING):
            patient, visit = divmod(number, 2)
            name = f"{patient:08}_{visit:03}.png"
            os.link(image, folder / "images" / name)
            writer.writerow([name, findings[number // IMAGES_PER_FINDING], patient])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dcc")
    image = root / "image.png"
    digit_images(0, 0, 1)[0].save(image)
    write_class_folders(root / "dtd/dtd/images", "t", 47, image)
    write_class_folders(root / "plantvillage", "p", 38, image)
    write_chestx(root / "chestx", image)
    return root


def test_every_session_of_dcc_mixes_its_three_domains(root):
    data, split = open_and_split("dcc", root)
    assert images_per_session(split) == [67 * 80] + [25] * 5
    assert len(split.test) == 92 * 40

    assert split.classes == data.classes
    base_domains = collections.Counter(name.split("/")[0] for name in data.class_ids[:67])
    assert base_domains == {"dtd": 37, "plantvillage": 28, "chestx": 2}
    assert data.class_ids[67:72] == ["dtd/t37", "dtd/t38", "plantvillage/p28", "plantvillage/p29", "chestx/Effusion"]
    assert data.classes[68:72] == ["t38 texture", "p28 leaf", "p29 leaf", "chest X-ray with Effusion"]


def test_dcc_has_no_patient_in_both_training_and_test(root):
    dataset, _ = open_and_split("dcc", root)
    x_rays = [item for item in dataset.items if item.name.startswith("chestx")]
    train_patients = {item.image.name[:8] for item in x_rays if not item.test}
    test_patients = {item.image.name[:8] for item in x_rays if item.test}
    assert train_patients and test_patients
    assert train_patients.isdisjoint(test_patients)


def test_dcc_refuses_a_domain_that_lacks_a_class(root, tmp_path):
    for domain in ("dtd", "chestx"):
        (tmp_path / domain).symlink_to(root / domain)
    write_class_folders(tmp_path / "plantvillage", "p", 37, root / "image.png")
    with pytest.raises(FscilError, match="plantvillage has 37 classes, not 38"):
        open_and_split("dcc", tmp_path)


def test_chestx_takes_the_label_file_under_the_name_that_nih_gives_it(root, tmp_path):
    write_chestx(tmp_path, root / "image.png")
    expected = _read_chestx(tmp_path)
    (tmp_path / "Data_Entry_2017.csv").rename(tmp_path / "Data_Entry_2017_v2020.csv")
    assert _read_chestx(tmp_path) == expected
