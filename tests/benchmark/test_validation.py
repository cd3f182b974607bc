"""Validation uses base training data alone."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from fscil_plugins import FscilError, Trainer, run
from helpers import Nearest, Pixels, read_csv, runs_of, write_digits, write_features

NAMES = {f"digit {digit}": digit for digit in range(9)}
SIZES = {"base": 7, "ways": 1, "shots": 2}

TUNING = """[run]
dataset = "{dataset}"
base = 7
ways = 1
shots = 2
draw = "random"
seeds = [0, 1]
plugins = "{plugins}"
[tune]
by = "average"
"teen.alpha" = [0.1, 0.5, 0.9]
{more}
"""


@pytest.fixture
def images(tmp_path):
    write_digits(tmp_path / "images/train", NAMES, 0, 9)
    write_digits(tmp_path / "images/test", NAMES, 9, 13)
    return tmp_path / "images"


def replace_by_noise(files):
    random = np.random.default_rng(0)
    for file in files:
        Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8)).save(file)


def tune_and_test(fscil, file, out):
    """What validation gave in each cell of a tuned grid, and what the test then gave."""
    assert fscil("grid", file, "--out", out).code == 0
    cells = json.loads((out / "grid.json").read_text())["cells"]
    runs = [json.loads((out / cell["file"]).read_text())["runs"][0] for cell in cells]
    return [(one["tuned"], one["trials"]) for one in runs], [one["final"] for one in runs]


def test_noise_for_test_features_changes_no_validation_figure_and_no_tuned_option(fscil, tmp_path, no_figures):
    file = write_features(tmp_path / "f.safetensors")
    (tmp_path / "grid.toml").write_text(TUNING.format(dataset=file.name, plugins="teen", more=""))
    settings = {"dataset": file, "base": 6, "ways": 2, "validate": True}
    validated = run("whitened", **settings)
    tuning, tested = tune_and_test(fscil, tmp_path / "grid.toml", tmp_path / "real")

    write_features(file, test_features=torch.rand_like)
    on_noise = run("whitened", **settings)
    assert (runs_of(on_noise), on_noise["config"]) == (runs_of(validated), validated["config"])
    tuning_on_noise, tested_on_noise = tune_and_test(fscil, tmp_path / "grid.toml", tmp_path / "noise")
    assert tuning_on_noise == tuning
    assert tested_on_noise != tested
    assert len({trial["score"] for _, trials in tuning for trial in trials}) > 2


def test_the_same_holds_with_a_trained_backbone_and_an_empty_cache(fscil, images, tmp_path, monkeypatch, no_figures):
    more = '"ce.lr" = [0.01, 0.1]\n[run.set]\nce.epochs = 1\nresnet20.size = 8'
    (tmp_path / "grid.toml").write_text(TUNING.format(dataset="images", plugins="resnet20,ce,teen", more=more))
    tuning, tested = tune_and_test(fscil, tmp_path / "grid.toml", tmp_path / "real")

    replace_by_noise([*images.glob("test/*/*"), *images.glob("train/digit [78]/*")])
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "another cache"))
    tuning_on_noise, tested_on_noise = tune_and_test(fscil, tmp_path / "grid.toml", tmp_path / "noise")
    assert tuning_on_noise == tuning
    assert tested_on_noise != tested
    assert len({trial["score"] for _, trials in tuning for trial in trials}) > 2


def test_a_trainer_sees_neither_the_novel_classes_nor_the_test_images(images, tmp_path, cache):
    seen = []

    class Counting(Trainer):
        def train_base(self, training):
            seen.append(training.labels.bincount().tolist())

    (record,) = run([Pixels, Counting, Nearest], dataset=images, validate=True, out=tmp_path, **SIZES)["runs"]
    assert seen == [[6] * 5]  # Of seven base classes with nine images each, two play novel ones.
    tested = [row["item"] for row in read_csv(tmp_path / "predictions.csv")]
    assert len(tested) == 3 * 7
    assert all(item.startswith("train/") for item in tested)
    assert sorted(record["class_names"]) == list(NAMES)[:7]


def test_validation_trains_and_tests_on_different_images_of_the_real_base_session(fscil, images, tmp_path):
    def lists(name, *flags):
        flags = ["--base", 7, "--ways", 1, "--base-shots", 6, "--shots", 2, "--draw", "random", *flags]
        assert fscil("data", "export", images, *flags, "--out", tmp_path / name).code == 0
        return {file.stem: set(file.read_text().splitlines()) for file in (tmp_path / name).glob("*.txt")}

    real = lists("real")
    validation = lists("validation", "--validate")
    assert {name: len(items) for name, items in validation.items()} == {
        "session_1": 5 * 4,
        "session_2": 2,
        "session_3": 2,
        "test": 7 * 2,
    }
    used = set.union(*validation.values())
    assert len(used) == 38
    assert used <= real["session_1"]


def test_validation_figures_say_so_and_share_no_row_with_test_figures(fscil, features, tmp_path, no_figures):
    settings = {"dataset": features, "base": 6, "ways": 2}
    validated = run("np", validate=True, out=tmp_path / "a", **settings)
    run("np", out=tmp_path / "b", **settings)
    assert validated["config"]["validate"] is True
    assert repr(validated).startswith("Validation of np")
    assert read_csv(tmp_path / "a/sessions.csv")[0]["data"].startswith("Validation on")
    fscil("report", tmp_path)
    rows = read_csv(tmp_path / "summary.csv")
    assert [(row["data"].startswith("Validation on"), row["runs"]) for row in rows] == [(True, "1"), (False, "1")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base": 2, "sessions": 1}, "at least 3 base classes"),
        ({"base_shots": 2}, "Of the 6 base classes, 0 have that many"),
        ({"base_shots": 6}, "with 5 shots needs a base class of at least 7 training images"),
    ],
)
def test_too_little_to_validate_on_is_named(features, settings, message):
    with pytest.raises(FscilError, match=message):
        run("np", dataset=features, validate=True, **{"base": 6, "ways": 2} | settings)


def test_small_base_classes_stay_base_classes_or_are_left_out(images):
    for digit, kept in ((0, 2), (1, 3), (2, 3), (3, 3), (4, 3)):
        for file in sorted(images.glob(f"train/digit {digit}/*"))[kept:]:
            file.unlink()
    result = run([Pixels, "np"], dataset=images, base=7, ways=2, shots=3, validate=True, seeds=range(4))
    assert {tuple(record["class_names"][-2:]) for record in result["runs"]} == {("digit 5", "digit 6")}
    assert any("too few images: digit 0." in note for note in result["notes"])


def test_a_checkpoint_of_all_base_classes_cannot_be_validated(images, tmp_path):
    settings = {"dataset": images, **SIZES}
    options = {"resnet20.size": 8}
    run("resnet20,ce,np", options=options | {"ce.epochs": 1}, export_weights=tmp_path / "net.pth", **settings)
    with pytest.raises(FscilError, match="must train a network of its own"):
        run(
            "resnet20,checkpoint,np",
            options=options | {"checkpoint.file": tmp_path / "net.pth"},
            validate=True,
            **settings,
        )
