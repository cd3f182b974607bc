"""A model file knows its own content, and how its backbones behaved."""

import json

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fscil_plugins import FscilError, fit, load
from helpers import REPOSITORY, digit_images
from lab import FILES

STORED = REPOSITORY / "tests/files"
STORED_PLUGINS = [f"{STORED}/format-1-plugins.py:{name}" for name in ("Projected", "Scaled")]
QUERIES = [digit_images(digit, 100, 101)[0] for digit in range(4)]


def save(lab, name, *plugins):
    fit(lab.folder / "data", lab.plugins(*plugins), device="cpu").save(lab.folder / name)
    return lab.folder / name


def open_model(lab, file):
    return load(file, plugins=lab.plugins("net.py:Net", "shift.py:Shift").split(","), device="cpu")


def complaints(log):
    return [line for line in log if "now gives other" in line]


def test_equal_models_give_equal_bytes(lab):
    files = [save(lab, f"model {number}", "net.py:Net", "shift.py:Shift", "whitened") for number in range(6)]
    open_model(lab, files[0]).save(lab.folder / "saved again")
    assert len({file.read_bytes() for file in [*files, lab.folder / "saved again"]}) == 1


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([1, 2, 4, 8, 16, 32, 64, 128]))
def test_any_flipped_bit_is_refused(tmp_path, share, bit):
    content = bytearray((STORED / "format-2.safetensors").read_bytes())
    content[int(share * len(content))] ^= bit
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(FscilError, match=r"damaged|no model file|model format"):
        load(tmp_path / "model", plugins=STORED_PLUGINS)


@pytest.mark.parametrize("plugins", [("net.py:Net", "np"), ("net.py:Net", "shift.py:Shift", "np")])
def test_a_backbone_that_behaves_differently_is_named_also_after_saving_again(lab, log, plugins):
    file = save(lab, "model", *plugins)
    lab.write("net.py", "# A comment changes the code, but not the behaviour." + FILES["net.py"])
    open_model(lab, file)
    assert not complaints(log)

    lab.write("net.py", FILES["net.py"].replace("AdaptiveAvgPool2d", "AdaptiveMaxPool2d"))
    open_model(lab, file).save(file)
    open_model(lab, file)
    assert [line[:5] for line in complaints(log)] == ["'Net'"] * 2


@pytest.mark.parametrize(("factor", "predicts"), [(1.01, True), (-1, False)])
def test_a_changed_backbone_takes_no_edit_until_it_is_synced(lab, factor, predicts):
    file = save(lab, "model", "net.py:Net", "np")
    lab.write(
        "net.py",
        FILES["net.py"] + f"\n    def encode(self, network, images):\n        return {factor} * network(images)\n",
    )
    model = open_model(lab, file)
    for edit in (lambda: model.add({"new": QUERIES}), lambda: model.rename(model.classes[0], "new")):
        with pytest.raises(FscilError, match=r"other features.*fscil sync"):
            edit()
    if predicts:
        assert len(model.predict(QUERIES)) == 4
    else:
        with pytest.raises(FscilError, match="answers would be wrong"):
            model.predict(QUERIES)

    model.sync(lab.folder / "data")
    model.save(file)
    assert file.read_bytes() == save(lab, "fitted now", "net.py:Net", "np").read_bytes()


@pytest.mark.parametrize(
    ("plugins", "message"),
    [(("net.py:Net", "np"), "'Net' now gives 2 dimensions"), (("net.py:Net", "shift.py:Shift", "np"), "'Net' failed")],
)
def test_a_backbone_of_another_shape_is_refused(lab, plugins, message):
    file = save(lab, "model", *plugins)
    lab.set("net.py", "WIDTH", 2)
    with pytest.raises(FscilError, match=message):
        open_model(lab, file)


def test_a_classifier_that_behaves_differently_is_named_also_after_saving_again(lab, log):
    file = save(lab, "model", "net.py:Net", "head.py:Head", "np")

    def warnings_after_writing(text):
        lab.write("head.py", text)
        log.clear()
        load(file, plugins=lab.plugins("net.py:Net", "head.py:Head").split(",")).save(file)
        return [line[:6] for line in log if "other scores" in line]

    edited = FILES["head.py"].replace("GAIN = 1", "GAIN = -1")
    assert warnings_after_writing("# A comment." + FILES["head.py"]) == []
    assert warnings_after_writing(edited) == warnings_after_writing(edited) == ["'Head'"]
    assert warnings_after_writing(FILES["head.py"]) == []


def test_another_precision_is_no_change_of_behaviour(lab, log):
    load(save(lab, "model", "net.py:Net", "np"), plugins=[lab.plugins("net.py:Net")], precision="bf16")
    assert not complaints(log)


@pytest.mark.parametrize("name", ["format-1-random", "format-2"])
def test_a_stored_model_keeps_its_random_layer_and_its_options(name, tmp_path, log):
    """Never make these files again: every later release must open them as they are."""
    expected = json.loads((STORED / "format-1-plugins.json").read_text())["probabilities"]
    model = load(STORED / f"{name}.safetensors", plugins=STORED_PLUGINS, device="cpu")
    model.save(tmp_path / "model")
    for one in (model, load(tmp_path / "model", plugins=STORED_PLUGINS, device="cpu")):
        assert [answer.top[0][1] for answer in one.predict(QUERIES)] == pytest.approx(expected, abs=1e-4)
    assert not complaints(log)


def test_an_option_that_was_a_python_object_is_asked_for(tmp_path, log):
    options = {"Scaled.factors": {"all": 1}, "Scaled.distance": torch.dist}
    fit({"a": QUERIES[:2], "b": QUERIES[2:]}, STORED_PLUGINS, options=options).save(tmp_path / "model")
    log.clear()
    load(tmp_path / "model", plugins=STORED_PLUGINS, options={"Scaled.distance": torch.dist})
    assert not [line for line in log if "Scaled.distance" in line]
    load(tmp_path / "model", plugins=STORED_PLUGINS)
    assert "can't hold Scaled.distance" in log[-2]
