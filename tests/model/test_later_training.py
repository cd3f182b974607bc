"""A saved model whose network trains on each added class."""

import pytest
import torch

import drifting
from drifting import Drift, DriftingMethod, HandingOver, Plain, Watcher, seen
from fscil_plugins import FscilError, fit, load, undo
from fscil_plugins._data.python_inputs import read_labelled
from fscil_plugins._model.edits import changes
from helpers import Nearest, digit_images, probabilities

QUERIES = digit_images(7, 0, 3)


def photos(*digits, start=0, stop=4):
    return {str(digit): digit_images(digit, start, stop) for digit in digits}


def first_feature(model):
    return model.encode(QUERIES)[:, 0].unique().tolist()


@pytest.fixture(autouse=True)
def no_earlier_notes(cache):
    drifting.forget_all()


@pytest.fixture
def model():
    model = fit(photos(0, 1), [Plain, Drift, Watcher])
    model.add(photos(2, 3))
    return model


def test_an_added_class_trains_the_network_before_the_heads_learn_it(model):
    model.add(photos(4))
    assert [(one["session"], one["labels"]) for one in seen("train_session")] == [(1, [2] * 4 + [3] * 4), (2, [4] * 4)]
    assert (seen("learn"), first_feature(model)) == ([100, 101, 103], [103])


@pytest.mark.parametrize("plugins", [[Plain, Drift, Nearest], [Plain, Drift, "looks"], [Plain, DriftingMethod]])
def test_it_grows_alike_whether_or_not_it_is_saved_between_the_steps(plugins, tmp_path):
    unbroken = fit(photos(0, 1), plugins)
    unbroken.save(tmp_path / "model")
    for digit in (2, 3):
        unbroken.add(photos(digit))
        loaded = load(tmp_path / "model", plugins=plugins)
        loaded.add(photos(digit))
        loaded.save(tmp_path / "model")
    loaded = load(tmp_path / "model", plugins=plugins)
    assert first_feature(loaded) == [103]
    assert probabilities(loaded, QUERIES) == [pytest.approx(one, abs=1e-6) for one in probabilities(unbroken, QUERIES)]
    undo(tmp_path / "model")
    assert first_feature(load(tmp_path / "model", plugins=plugins)) == [101]


def test_a_failed_add_leaves_the_network_as_it_was():
    model = fit(photos(0, 1), [Plain, Drift, Nearest(fail=True)])
    with pytest.raises(FscilError, match="asked to fail"):
        model.add(photos(2))
    assert first_feature(model) == [100]


def test_the_cache_keeps_nothing_that_an_added_class_has_trained(cache):
    model = fit(photos(0, 1), [Plain, Drift, Nearest])
    before = sorted(cache.glob("trained/*.safetensors"))
    model.add(photos(2))
    assert (len(before), sorted(cache.glob("trained/*.safetensors"))) == (1, before)


def test_sync_trains_on_the_new_classes_alone(model):
    model.sync(photos(0, 1, 2, 3, 4) | photos(1, stop=5))
    assert [one["labels"] for one in seen("train_session")][1:] == [[4] * 4]
    assert (first_feature(model), model.counts["1"]) == ([103], 5)


def test_more_photos_of_a_known_class_reach_the_heads_and_train_nothing(model):
    model.add(photos(2, start=4, stop=6), extend=True)
    model.rename("2", "two")
    assert (first_feature(model), model.counts["two"]) == ([101], 6)


def test_a_method_refuses_more_photos_that_it_would_ignore():
    model = fit(photos(0, 1), [Plain, DriftingMethod])
    with pytest.raises(FscilError, match="learns a class only in its own session, so more photos of 1 would"):
        model.add(photos(1, start=4, stop=6), extend=True)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.remove("2"),
        lambda model: model.merge("3", "2"),
        lambda model: model.forget(model.photos[-1]),
        lambda model: model.relabel(model.photos[0], "new"),
        lambda model: model.sync(photos(0, 1, 2)),
    ],
)
def test_no_photo_can_be_taken_back(model, edit):
    with pytest.raises(FscilError, match="'Drift' has trained the network on the model's photos"):
        edit(model)
    model.sync(photos(0, 1, 2), [Plain, Drift, Nearest])
    assert (model.classes, first_feature(model)) == (["0", "1", "2"], [100])


def test_exported_weights_are_the_changed_networks(model, tmp_path):
    model.export_weights(tmp_path / "model.pth")
    saved = torch.load(tmp_path / "model.pth")
    assert saved["params"]["module.encoder.1.bias"][0] == 101
    assert (saved["base_classes"], len(saved["images_seen"])) == (["0", "1", "2", "3"], 16)


def test_a_method_keeps_what_each_session_left_it_through_every_edit():
    model = fit(photos(0, 1, 2), [Plain, HandingOver])
    model.add(photos(3, 4))
    model.rename("0", "zero")
    model.rename("zero", "0")
    model.sync(photos(0, 1, 2, 3, 4))
    model.sync(photos(0, 1, 2, 3, 4, 5))
    queries = [digit_images(digit, 0, 1)[0] for digit in range(6)]
    plain = fit(photos(*range(6)), [Plain, Nearest])
    assert [one.label for one in model.predict(queries)] == [one.label for one in plain.predict(queries)]
    assert model.evaluate(photos(*range(6), start=4, stop=8)).accuracy > 60


def test_a_review_refuses_what_the_edit_would():
    state = fit(photos(0, 1), [Plain, DriftingMethod])._state
    with pytest.raises(FscilError, match="only in its own session"):
        changes.new_photos(state, read_labelled(photos(0, start=4, stop=6)), extend=True)
