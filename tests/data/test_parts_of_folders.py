"""The parts of a data set never become classes, and what is left out is named."""

import pytest

from fscil_plugins import FscilError
from fscil_plugins._data.python_inputs import read_labelled
from fscil_plugins._data.reading import Reading
from helpers import THUMBNAIL, write_digits

CLASSES = {"one": 1, "two": 2}


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("training", "validation"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Train Set", "TestSet"),
        ("train2017", "val2017"),
        ("trainimages", "eval"),
    ],
)
def test_fit_takes_the_training_part_and_evaluate_the_other(tmp_path, train, held_out):
    write_digits(tmp_path / train, CLASSES, 0, 3)
    write_digits(tmp_path / held_out, CLASSES, 3, 4)
    training, testing = read_labelled(tmp_path), read_labelled(tmp_path, for_testing=True)
    assert training.classes == testing.classes == ["one", "two"]
    assert (len(training.items), len(testing.items)) == (6, 2)


def test_classes_may_have_such_words_in_their_names(tmp_path):
    write_digits(tmp_path, {"car": 0, "freight train/day": 1, "freight train/night": 1, "trash": 2}, 0, 1)
    assert read_labelled(tmp_path).classes == ["car", "freight train", "trash"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test"], "have no class folders"),
        (["train_a/x", "train_b/x", "test/x"], "each of train_a, train_b"),
        (["val/x", "test/x"], "no training folder"),
    ],
)
def test_unclear_parts_are_refused(tmp_path, folders, message):
    write_digits(tmp_path, dict.fromkeys(folders, 0), 0, 1)
    with pytest.raises(FscilError, match=message):
        read_labelled(tmp_path)


@pytest.mark.parametrize(
    "folders",
    [
        ["2025/one", "2025/two", "2026/one", "2026/two"],
        ["2025/one", "2026/two"],
        ["export/digits/one"],
        ["train/a/one"],
    ],
)
def test_folders_around_the_classes_are_refused_unless_their_names_are_kept(tmp_path, folders):
    write_digits(tmp_path, dict.fromkeys(folders, 0), 0, 2)
    THUMBNAIL.save(tmp_path / folders[0] / "../cover.jpg")
    with pytest.raises(FscilError, match=r"photos lie deeper, in (one|digits).*--keep-names"):
        read_labelled(tmp_path)
    outer = {folder.removeprefix("train/").split("/")[0] for folder in folders}
    assert read_labelled(tmp_path, Reading(keep_names=True)).classes == sorted(outer)


def test_a_stray_folder_does_not_make_a_download_a_class(tmp_path):
    write_digits(tmp_path / "digits", CLASSES, 0, 3)
    write_digits(tmp_path, {"docs": 0}, 0, 1)
    with pytest.raises(FscilError, match="photos lie deeper"):
        read_labelled(tmp_path)


def test_a_class_may_keep_its_photos_in_a_folder_called_images(tmp_path):
    write_digits(tmp_path, {"one/images": 1, "two/images": 2}, 0, 1)
    assert read_labelled(tmp_path).classes == ["one", "two"]


def test_bins_are_no_classes_and_absent_classes_are_named(tmp_path, log):
    write_digits(tmp_path, CLASSES | {"#recycle": 0, "@Recycle": 0, "lost+found": 0}, 0, 1)
    (tmp_path / "three").symlink_to("unmounted")
    (tmp_path / "four.zip").touch()
    assert read_labelled(tmp_path).classes == ["one", "two"]
    assert "lead nowhere, and are left out: three" in log[0] and "four.zip" in log[1]
