import shutil

from fscil_plugins import run
from helpers import Pixels, copy_of


def test_identical_runs_say_so_and_one_run_has_no_interval(features):
    assert "no variation" in str(run("np", dataset=features, base=6, ways=2, seeds="0,1"))
    single = run("np", dataset=features, base=6, ways=2)
    assert single["summary"]["last"]["low"] is None
    assert "interval" not in str(single)


def test_a_training_image_among_the_test_images_is_noted(folder, tmp_path):
    copy = copy_of(folder, tmp_path / "copy")
    shutil.copyfile(copy / "train/digit 0/000.png", copy / "test/digit 0/again.png")
    notes = run([Pixels, "np"], dataset=copy, base=4, ways=2)["notes"]
    assert notes == ["1 of the 37 test images is among the training images: test/digit 0/again.png."]
