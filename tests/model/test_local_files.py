"""A model file holds no path of the machine that made it, and still finds the weights that it needs."""

import pytest
from safetensors.torch import save_file
from torch import nn

from fscil_plugins import FscilError, fit, load
from helpers import Pretrained, digit_images

PHOTOS = {"a": digit_images(0, 0, 2), "b": digit_images(1, 0, 2)}


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "private").mkdir()
    save_file(nn.Linear(192, 12).state_dict(), tmp_path / "private/weights.safetensors")
    return tmp_path / "private/weights.safetensors"


@pytest.mark.parametrize("write", ["save", "export_bundle", "export_onnx"])
def test_no_file_names_a_folder(weights, folder, tmp_path, write):
    model = fit(folder, [Pretrained, "np"], options={"Pretrained.file": str(weights)})
    getattr(model, write)(file := tmp_path / "out")
    assert not [part for part in (tmp_path.name, "private", str(folder)) if part.encode() in file.read_bytes()]
    if write != "export_onnx":
        assert load(file, plugins=[Pretrained]).predict(PHOTOS["a"]) == model.predict(PHOTOS["a"])


def test_on_another_machine_the_weights_are_found_beside_the_model_or_asked_for(weights, tmp_path, monkeypatch):
    fit(PHOTOS, [Pretrained, "np"], options={"Pretrained.file": str(weights)}).save(file := tmp_path / "model")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other machine"))
    with pytest.raises(FscilError, match=r"weights.safetensors.*beside the model.*--set Pretrained.file=FILE"):
        load(file, plugins=[Pretrained])
    assert load(file, plugins=[Pretrained], options={"Pretrained.file": str(weights)}).classes == ["a", "b"]
    weights.rename(tmp_path / weights.name)
    assert load(file, plugins=[Pretrained]).classes == ["a", "b"]


def test_no_bundle_is_made_of_weights_that_have_changed(weights, tmp_path):
    model = fit(PHOTOS, [Pretrained, "np"], options={"Pretrained.file": str(weights)})
    save_file(nn.Linear(192, 12).state_dict(), weights)
    with pytest.raises(FscilError, match="have changed since they were read"):
        model.export_bundle(tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
