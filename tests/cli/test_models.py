"""The commands for saved models."""

import csv
import io
import json
import unicodedata

import pytest

from fscil_plugins import (
    load,
)
from helpers import (
    SMALL,
    copy_of,
    write_digits,
)


@pytest.fixture
def model(fscil, folder, tmp_path):
    assert fscil("fit", folder, "--model", tmp_path / "model.safetensors", "--plugins", "resnet18,np", *SMALL).code == 0
    return tmp_path / "model.safetensors"


@pytest.mark.network
@pytest.mark.slow
def test_old_classes_keep_their_order_and_a_known_name_needs_a_choice(fscil, tmp_path, cache):
    first = write_digits(tmp_path / "first", {"2": 2, "10": 1, "zebra": 3, "café": 4}, 0, 3)
    second = write_digits(tmp_path / "second", {"aardvark": 5, unicodedata.normalize("NFD", "café"): 4}, 3, 5)
    model = tmp_path / "model.safetensors"
    fscil("fit", first, "--model", model, "--plugins", "resnet18,np", *SMALL)
    before = model.read_bytes()
    assert fscil("add", model, second).refused("knows café", "--extend")
    assert fscil("fit", second, "--model", model).refused("--force")
    assert model.read_bytes() == before
    assert "aardvark: 2 photos" in fscil("add", model, second, "--extend").out
    listed = [tuple(row.values()) for row in fscil("classes", model, "--json").json]
    assert listed == [("10", 3), ("2", 3), ("café", 5), ("zebra", 3), ("aardvark", 2)]


@pytest.mark.network
def test_classes_are_renamed_removed_and_given_shots(fscil, model, folder):
    assert fscil("classes", model, "rename", "digit 0", "[red]=zero").code == 0
    assert fscil("classes", model, "rename", "digit 1", "digit 2").refused("taken")
    assert fscil("classes", model, "remove", "digit 3", "digit9").refused("Did you mean")
    assert fscil("classes", model, "remove", "digit 4", "digit 5").code == 0
    assert fscil("classes", model, "add-shots", "digit 1", folder / "test/digit 1").code == 0
    assert fscil("add", model, folder / "test/digit 5", "--name", "five").code == 0
    assert load(model).counts == {"[red]=zero": 12, "digit 1": 18, "digit 2": 12, "digit 3": 12, "five": 6}
    assert "[red]=zero" in fscil("classes", model).out


@pytest.mark.network
def test_predictions_come_as_a_table_json_or_csv(fscil, model, folder):
    fscil("classes", model, "rename", "digit 0", "=1+1")
    image = folder / "train/digit 0/000.png"
    (answer,) = fscil("predict", model, image, "--top", 2, "--json").json
    assert (answer["path"], answer["label"], list(answer["top"][1])) == (str(image), "=1+1", ["label", "probability"])
    (row,) = csv.DictReader(io.StringIO(fscil("predict", model, image, "--csv").out))
    assert (row["label"], float(row["probability_1"])) == (
        "'=1+1",
        pytest.approx(answer["top"][0]["probability"], abs=1e-5),
    )
    assert fscil("predict", model, image).out.splitlines()[1].startswith("=1+1")
    assert fscil("predict", model, image, "--top", 0).refused("at least 1")


@pytest.mark.network
def test_a_damaged_image_costs_no_other_prediction(fscil, model, folder, tmp_path):
    (copy_of(folder / "test", tmp_path / "photos") / "digit 0/broken.jpg").touch()
    strict = fscil("predict", model, tmp_path / "photos", "--json")
    assert strict.refused("broken.jpg")
    assert json.loads(strict.out) == fscil("predict", model, tmp_path / "photos", "--json", "--skip-damaged").json
    assert len(json.loads(strict.out)) == 36
