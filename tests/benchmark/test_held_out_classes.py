"""Validation and tuning on classes that the real run never learns, as a protocol without a base session needs."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fscil_plugins import FscilError, run
from helpers import Pixels, read_csv, runs_of, write_digits, write_features

pytestmark = pytest.mark.usefixtures("no_figures")

SIZES = {"base": 2, "ways": 2, "shots": 3, "base_shots": 3}
FLAGS = ["--base", 2, "--ways", 2, "--shots", 3, "--base-shots", 3]
NAMES = [f"d{digit}" for digit in range(10)]


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_features(Path("digits.safetensors"), NAMES)


def on_digits(**settings):
    return run("np", dataset="digits.safetensors", **SIZES | settings)


def test_the_real_run_lacks_them_and_validation_has_only_their_training_images(fscil):
    real = on_digits(validation_classes="d1,d2,d8,d9")
    assert real["runs"][0]["class_names"] == ["d0", "d3", "d4", "d5", "d6", "d7"]
    assert real["config"]["held_out"] == ["d1", "d2", "d8", "d9"]
    assert real["notes"] == ["These classes are held out for validation, and are in no session: d1, d2, d8, d9."]

    flags = [*FLAGS, "--validation-classes", "1,2,8,9", "--validate"]
    assert fscil("data", "export", "digits.safetensors", *flags, "--out", "lists").code == 0
    lists = [list(map(int, file.read_text().split())) for file in sorted(Path("lists").glob("*.txt"))]
    assert list(map(len, lists)) == [6, 6, 40]  # A test item's name would be no number.
    rows = {row for rows in lists for row in rows}
    assert (len(rows), {row // 30 for row in rows}) == (52, {1, 2, 8, 9})


def test_the_classes_are_names_numbers_a_range_or_a_file(fscil):
    Path("held.txt").write_text("d9\nd8\nd7\nd6")
    spellings = ["d6,d7,d8,d9", "6-9", "6,7-9", range(6, 10), "held.txt", Path("held.txt")]
    results = [on_digits(validation_classes=one, validate=True) for one in spellings]
    assert len({result["config"]["key"] for result in results}) == 1
    assert results[0]["notes"][0].startswith(
        "These are validation figures, from the training images of held-out classes: d6, d7, d8, d9."
    )
    Path("settings").mkdir()
    Path("settings/run.toml").write_text('validation_classes = "../held.txt"')
    assert on_digits(config="settings/run.toml")["config"]["validation_classes"] == "../held.txt"


@pytest.mark.slow
def test_results_run_again_and_are_reported_by_what_was_held_out(fscil):
    for seed, (name, classes) in enumerate([("a", "6-9"), ("b", "d6,d7,d8,d9"), ("c", "0-3")]):
        on_digits(validation_classes=classes, seeds=[seed], out=f"out/{name}")
    validated = on_digits(validation_classes="6-9", validate=True, out="out/d")
    assert runs_of(run(config="out/d/result.json")) == runs_of(validated)
    assert "validation figures, from held-out classes." in " ".join(fscil("report", "out").out.split())
    assert [(row["data"].partition("3-shot, ")[2], row["runs"]) for row in read_csv(Path("out/summary.csv"))] == [
        ("validation_classes=d6, d7, d8 and 1 more", "2"),
        ("validation_classes=d0, d1, d2 and 1 more", "1"),
        ("validation_classes=d6, d7, d8 and 1 more", "1"),
    ]


TUNING = """[run]
plugins = "teen"
dataset = "digits.safetensors"
base = 2
ways = 2
shots = 3
base_shots = 3
draw = "random"
seeds = [0, 1]
{held_out}
[tune]
teen.alpha = [0.1, 0.5, 0.9]
[published.digits]
base = 2
ways = 2
shots = 3
base_shots = 3
Theirs = {{ last = 50 }}
"""


def tuned(fscil, held_out, out):
    Path("grid.toml").write_text(TUNING.format(held_out=held_out))
    assert fscil("grid", "grid.toml", "--out", out).code == 0
    return [
        json.loads(Path(out, cell["file"]).read_text())
        for cell in json.loads(Path(out, "grid.json").read_text())["cells"]
    ]


def trials_of(results):
    return [result["runs"][0]["trials"] for result in results]


@pytest.mark.slow
def test_noise_for_test_images_and_for_the_real_classes_changes_no_choice(fscil):
    results = tuned(fscil, "validation_classes = [6, 7, 8, 9]", "real")
    assert "Tuned options were chosen on held-out classes: d6, d7, d8, d9." in results[0]["notes"]
    assert "Theirs" not in Path("real/sessions.csv").read_text()
    assert len({trial["score"] for trials in trials_of(results) for trial in trials}) > 2

    def noise_for_six_classes(features):
        return torch.cat([torch.rand_like(features[:180]), features[180:]])

    write_features(
        Path("digits.safetensors"), NAMES, train_features=noise_for_six_classes, test_features=torch.rand_like
    )
    on_noise = tuned(fscil, "validation_classes = [6, 7, 8, 9]", "noise")
    assert trials_of(on_noise) == trials_of(results)
    assert on_noise[0]["summary"] != results[0]["summary"]


@pytest.mark.slow
def test_another_data_set_serves_and_leaves_the_real_run_all_its_classes(fscil):
    write_features(Path("other.safetensors"), train_features=torch.sqrt)
    results = tuned(fscil, 'validation_dataset = "other.safetensors"', "real")
    assert results[0]["runs"][0]["class_names"] == NAMES
    assert any(
        note.startswith("Tuned options were chosen on held-out classes of other.safe") for note in results[0]["notes"]
    )
    assert "Theirs" in Path("real/sessions.csv").read_text()

    write_features(Path("digits.safetensors"), NAMES, train_features=torch.rand_like)
    write_features(Path("other.safetensors"), train_features=torch.sqrt, test_features=torch.rand_like)
    assert trials_of(tuned(fscil, 'validation_dataset = "other.safetensors"', "noise")) == trials_of(results)


def test_what_may_be_a_real_class_is_left_out(folder):
    write_digits(Path("other"), {"p": 6, "q": 7, "r": 8, "s": 9}, 0, 24)
    write_digits(Path("other"), {"Digit 0": 0}, 30, 39)
    shutil.copytree(folder / "test/digit 5", "other/renamed")
    shutil.copyfile(folder / "test/digit 4/012.png", "other/p/copy.png")
    settings = {"dataset": folder, "validation_dataset": "other", "validate": True, **SIZES}
    result = run([Pixels, "np"], seeds=range(4), **settings)
    assert {frozenset(one["class_names"]) for one in result["runs"]} == {frozenset("pqrs")}
    assert [note.rpartition(": ")[2] for note in result["notes"][1:]] == ["renamed.", "Digit 0."]
    Path("other/p/copy.png").unlink()
    assert run([Pixels, "np"], seeds=range(4), **settings)["runs"][0]["split"] == result["runs"][0]["split"]

    vouched = run([Pixels, "np"], validation_classes="Digit 0,p,q,r", out="out", **settings)
    assert read_csv(Path("out/summary.csv"))[0]["data"].startswith(f"Validation for {folder.name} on other: 2 base")
    assert sorted(vouched["runs"][0]["class_names"]) == ["Digit 0", "p", "q", "r"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Or validate on other classes"),
        ({"validation_classes": "8,9"}, r"needs 2 \+ 2 held-out classes, and has 2"),
        ({"validation_classes": "6-9", "shots": 25}, "with fewer than 37 training images: d6, d7, d8, d9"),
        ({"validation_classes": "d6,e7"}, "has no class 'e7'"),
        ({"validation_classes": "6-10"}, "numbers 0 to 9, and not 10"),
        ({"validation_classes": ""}, "must be a file or a list"),
        ({"validation_classes": Path("absent.txt")}, "There is no file"),
        ({"validation_classes": "6-9", "sessions": 4}, "the data has 6 besides the validation classes"),
        ({"validation_dataset": "digits.safetensors"}, "which share images with the real run: d0, d1"),
    ],
)
def test_what_cannot_be_validated_is_named(settings, message):
    with pytest.raises(FscilError, match=message):
        on_digits(validate=True, **settings)


def test_the_users_lists_may_not_have_them(fscil):
    assert fscil("data", "export", "digits.safetensors", *FLAGS, "--sessions", 2, "--out", "lists").code == 0
    settings = {"dataset": "digits.safetensors", "index_list": "lists"}
    with pytest.raises(FscilError, match="have these validation classes in their sessions: d5"):
        run("np", validation_classes="5-9", **settings)
    listed = run("np", validation_classes="6-9", validate=True, **settings)
    assert runs_of(listed) == runs_of(on_digits(validation_classes="6-9", validate=True))


def test_features_of_a_network_that_has_seen_them_are_refused(fscil, lab):
    flags = ["--plugins", lab.plugins("net.py:Net", "shift.py:Shift"), "--base", 1, "--ways", 1, "--shots", 1]
    assert fscil("features", *flags, "--dataset", lab.folder / "data", "--out", "f.safetensors").code == 0
    with pytest.raises(FscilError, match="was trained on classes or images"):
        run(
            "np",
            dataset="f.safetensors",
            base=1,
            ways=1,
            shots=1,
            validation_classes="0,3",
            validate=True,
            seeds=range(4),
        )
