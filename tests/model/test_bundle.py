import shutil

import pytest

from fscil_builtin.backbones._weights_files import locate
from fscil_builtin.backbones.resnet18 import ResNet18
from fscil_plugins import fit, load, undo
from helpers import digit_images, own_process

pytestmark = pytest.mark.network


@pytest.mark.slow
def test_a_bundle_predicts_offline_on_an_empty_cache(fscil, folder, tmp_path, cache, monkeypatch):
    fit(folder, "resnet18,np", options={"resnet18.size": 32}).save(model := tmp_path / "model")
    assert fscil("export", model, "--bundle", model).refused("model file itself")
    assert fscil("export", model, "--bundle", tmp_path / "bundle").code == 0
    expected = fscil("predict", model, folder / "test", "--json").json

    for variable in ("HF_HOME", "HF_HUB_CACHE", "FSCIL_CACHE", "TMPDIR"):
        monkeypatch.setenv(variable, str(tmp_path / "empty"))
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert own_process("predict", tmp_path / "bundle", folder / "test", "--json").json == expected
    assert not list((tmp_path / "empty").glob("fscil-bundle-*"))


@pytest.mark.parametrize("backbone", ["resnet18", pytest.param("hf", marks=pytest.mark.slow)])
def test_a_bundle_outlives_its_local_weights_and_stays_one_when_edited(backbone, folder, tmp_path):
    source = locate(None, "timm/resnet18.a1_in1k").path
    if backbone == "hf":
        source = fit(folder, "hf,np", options={"hf.size": 28})._state.engine.branches[0].weights.file
    local = shutil.copytree(source.parent, tmp_path / "weights")
    weights = local if backbone == "hf" else local / source.name
    model = fit(folder, f"{backbone},np", options={f"{backbone}.size": 28, f"{backbone}.weights": weights})
    model.export_bundle(bundle := tmp_path / "bundle")
    expected = model.predict(folder / "test")
    shutil.rmtree(local)

    edited = load(bundle)
    edited.add({"seven": digit_images(7, 0, 3)})
    edited.save(bundle)
    assert load(bundle).classes[-1] == "seven"
    undo(bundle)
    assert load(bundle).predict(folder / "test") == expected


def test_a_bundle_stays_one_under_another_head(folder, tmp_path, monkeypatch):
    options = {"resnet18.size": 32}
    fit(folder, "resnet18,np", options=options).export_bundle(bundle := tmp_path / "bundle")
    monkeypatch.setattr(ResNet18, "describe", None)
    model = load(bundle)
    model.sync(folder, "resnet18,ncm", options=options)
    model.save(bundle)
    assert repr(load(bundle)) == "<Model resnet18,ncm: 6 classes>"
