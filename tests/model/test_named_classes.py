"""Saved models whose heads read the class names, and their classes that have no photo yet."""

import json

import onnx
import onnxruntime
import pytest
import torch

from fscil_plugins import FscilError, fit, load, undo
from fscil_plugins._benchmark.features_export import export_features
from fscil_plugins._common.settings import Settings
from helpers import REPOSITORY, Pixels, digit_features, digit_images, probabilities
from serving import as_uploads, client_of
from worded import WORDS, Worded, photos, sentences_read, write_words

QUERIES = [image for digit in range(10) for image in digit_images(digit, 40, 42)]
SEVENS = digit_images(7, 40, 80)


@pytest.fixture
def model(cache):
    model = fit(photos(*range(7)), [Pixels, Worded, "whitened-text"])
    model.add_name("seven")
    sentences_read().clear()
    return model


def reopened(file):
    return load(file, plugins=[Pixels, Worded])


def share_of_sevens(model, **keywords):
    return sum(one.label == "seven" for one in model.predict(SEVENS, **keywords)) / len(SEVENS)


def assert_alike(model, other):
    assert model.counts == other.counts
    for ours, theirs in zip(probabilities(model, QUERIES), probabilities(other, QUERIES), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_class_is_known_by_its_name_and_then_by_its_photos(model):
    assert model.counts == dict.fromkeys(WORDS[:7], 12) | {"seven": 0}
    by_name = share_of_sevens(model, reject=0.05)
    assert by_name > 0.5
    assert model.evaluate({"seven": SEVENS}).accuracy == pytest.approx(100 * by_name)
    direct = fit(photos(*range(7)), [Pixels, Worded, "whitened-text"])
    others = photos(*range(7), start=40, stop=60)
    assert model.evaluate(others).accuracy > direct.evaluate(others).accuracy - 5

    model.add(photos(7))
    assert share_of_sevens(model) > 0.8
    direct.add(photos(7))
    assert_alike(model, direct)


def test_loading_predicting_and_edits_of_photos_build_no_text_side(model, tmp_path, monkeypatch):
    model.save(file := tmp_path / "model.safetensors")
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other cache"))
    loaded = reopened(file)
    assert_alike(loaded, model)
    loaded.forget(loaded.photos[0])
    loaded.add(photos(7))
    assert sentences_read() == []


def test_every_edit_keeps_the_classes_without_photos_last(model):
    model.add_name("nine")
    model.add_name("ate")
    model.remove("zero")
    model.merge("one", "two")
    model.rename("ate", "eight")
    model.relabel(digit_images(3, 0, 1), "nine")
    model.add({"nought": digit_images(0, 0, 2)})
    model.merge("seven", "eight")
    assert model.counts == {
        "two": 24,
        "three": 11,
        "four": 12,
        "five": 12,
        "six": 12,
        "nine": 1,
        "nought": 2,
        "eight": 0,
    }
    assert list(model.counts)[-1] == "eight"
    assert [one.label for one in model.predict(digit_images(8, 40, 60))].count("eight") > 5
    model.merge("six", "eight")
    model.sync(photos(0, 1))
    assert model.classes == ["one", "zero"]


def test_a_new_name_is_read_and_a_sync_keeps_a_class_that_no_folder_can_have(model):
    model.rename("seven", "thing")
    model.rename("thing", "seven")
    assert sentences_read() == [["a photo of a thing.", "this is a photo of thing."]]
    model.sync(photos(*range(6)))
    model.sync(photos(*range(6)), [Worded, "zeroshot"])
    assert model.counts["seven"] == 0 and share_of_sevens(model) > 0.7
    with pytest.raises(FscilError, match="has no photos of seven"):
        model.sync(photos(*range(6)), [Worded, "np"])


@pytest.mark.parametrize(
    ("name", "cause"), [("seven", "knows 'seven'"), (" ", "empty"), ("Six", "differ only in case")]
)
def test_a_faulty_name_is_refused(model, name, cause):
    with pytest.raises(FscilError, match=cause):
        model.add_name(name)


def test_a_head_that_needs_photos_refuses_a_name():
    with pytest.raises(FscilError, match="'np' can't learn a class from its name alone"):
        fit(photos(0, 1), [Worded, "np"]).add_name("two")


def test_old_and_new_features_of_names_are_never_mixed(tmp_path, cache):
    (descriptions := tmp_path / "descriptions.json").write_text('{"one": "a one"}')
    fit(photos(0, 1), [Worded(descriptions=descriptions), "zeroshot"]).save(file := tmp_path / "model.safetensors")
    descriptions.write_text('{"one": "a one", "two": "a two"}')
    reopened(file).add_name("two")

    descriptions.write_text('{"one": "a seven"}')
    model = reopened(file)
    with pytest.raises(FscilError, match="'one' now gets other features"):
        model.add_name("two")
    model.sync(photos(0, 1))
    model.add_name("two")
    assert model.classes == ["one", "zero", "two"]


def test_the_commands_and_the_server_show_a_class_without_photos(fscil, tmp_path):
    plugin = ["--plugin", f"{REPOSITORY / 'tests/worded.py'}:Worded"]
    fit(photos(0, 1), f"{plugin[1]},zeroshot").save(file := tmp_path / "model.safetensors")
    assert fscil("add", file, *plugin).refused("--name")
    assert fscil("add", file, "--name", "seven", *plugin, "--json").json[-1] == {"name": "seven", "images": 0}
    assert fscil("photos", file, "list", "seven", "--json").json == []

    client = client_of(file, plugins=plugin[1:])
    assert client.get("/photos?name=seven").json() == []
    answer = client.post("/classes", data={"name": "seven", "extend": True}, files=as_uploads(SEVENS[:2]))
    assert answer.json()["classes"][-1] == {"name": "seven", "images": 2}
    assert [undo(file), undo(file)] == ["Took back more photos for seven.", "Took back adding seven."]


def test_a_model_of_features_takes_the_names_of_its_files(tmp_path):
    file = tmp_path / "words.safetensors"
    export_features(Settings(plugins=[Worded], dataset=write_words(tmp_path / "words")), file)
    model = fit(file, "bimc")
    model.remove("009.nine")
    model.save(saved := tmp_path / "model.safetensors")
    model = load(saved)
    with pytest.raises(FscilError, match="has no text side that could make them"):
        model.add({"other": digit_features([9])["9"].repeat(1, 3)})
    model.add(file, extend=True)
    assert model.evaluate(file).classes["009.nine"]["accuracy"] > 50


@pytest.mark.slow
@pytest.mark.parametrize("head", ["zeroshot", "bimc", "whitened-text"])
def test_an_exported_graph_has_a_class_without_photos(head, tmp_path):
    model = fit(photos(*range(7)), [Worded, head])
    model.add_name("seven")
    model.export_onnx(file := tmp_path / "model.onnx")
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(file).metadata_props}
    assert metadata["classes"] == model.classes and len(metadata["rejection"]["0.05"]) == 8
    images = model.encode(QUERIES).reshape(-1, 3, 8, 8).numpy()
    (found,) = onnxruntime.InferenceSession(file).run(["probabilities"], {"images": images})
    expected = [[row[name] for name in model.classes] for row in probabilities(model, QUERIES)]
    torch.testing.assert_close(torch.tensor(found), torch.tensor(expected), atol=1e-3, rtol=0)


def test_a_class_with_a_misleading_name_improves_as_its_photos_come(model):
    model.rename("seven", name := "like a one")
    shares = [model.evaluate({name: SEVENS}).accuracy]
    for start, stop in ((0, 1), (1, 3)):
        model.add({name: digit_images(7, start, stop)}, extend=True)
        shares.append(model.evaluate({name: SEVENS}).accuracy)
    assert shares[0] < shares[1] < shares[2]
