"""After an edit, a model answers as if it had always had those photos. One that fails leaves no trace."""

import pytest
import torch

from builtin.short_trainings import short_options
from fscil_plugins import FscilError, fit, load
from helpers import REPOSITORY, Nearest, digit_features, digit_images, probabilities

QUERIES = torch.cat(list(digit_features(start=100, stop=105).values()))
QUICK = {"gat": {"gat.episodes": 3}, "ln": {"ln.steps": 20}, "ranpac": {"ranpac.width": 100}, "sgd": {"sgd.lr": 0.01}}
HEADS = ["looks", "whitened", "proto", "np", "ncm", "teen", "gat", "ln", "fecam", "ranpac"]


def rows(digit, start, stop):
    return digit_features([digit], start, stop)[str(digit)]


def grown(head, base, *sessions):
    model = fit(base, [head], options=QUICK.get(head, {}))
    for session in sessions:
        model.add(session)
    return model


def assert_same(first, second, queries=QUERIES):
    assert first.counts == second.counts
    for one, other in zip(probabilities(first, queries), probabilities(second, queries), strict=True):
        assert one == pytest.approx(other, abs=1e-5)
    assert [one.unfamiliar for one in first.predict(queries)] == [one.unfamiliar for one in second.predict(queries)]


@pytest.mark.parametrize("head", [*HEADS, Nearest, pytest.param("sgd", marks=pytest.mark.slow)])
def test_every_edit_is_exact(head, log):
    base, added = digit_features(range(4), stop=12), digit_features([5, 6], stop=5)
    expected = grown(head, base, added)

    model = grown(
        head,
        base | {"0": rows(0, 0, 8), "1": torch.cat([rows(1, 0, 12), rows(7, 0, 2)]), "9": rows(9, 0, 4)},
        {"5": torch.cat([rows(5, 0, 5), rows(2, 20, 21)]), "6": rows(6, 0, 3), "six": rows(6, 3, 5)},
    )
    model.add({"0": rows(0, 8, 12)}, extend=True)
    model.forget(rows(7, 0, 2))
    model.relabel(rows(2, 20, 21), "9")
    model.remove("9")
    model.merge("six", "6")
    assert_same(model, expected)
    assert model._state.calibration
    assert not [line for line in log if "exactly" in line]


@pytest.mark.parametrize("head", ["looks", "whitened"])
def test_a_grown_model_is_the_one_that_fit_makes(head):
    photos = digit_features(range(7), stop=10)
    backwards = [{name: photos[name].flip(0)} for name in "23456"]
    assert_same(grown(head, {name: photos[name] for name in "01"}, *backwards), grown(head, photos))


def test_a_large_model_takes_a_class_without_calibrating_again_and_is_exact_all_the_same(real):
    train, test = real("flowers-dinov2")
    photos = {f"{label:02}": train[label][:10] for label in range(36)}
    model = fit(dict(list(photos.items())[:33]))
    calibration = model._state.calibration
    model.add({name: photos[name] for name in ("33", "34")})
    assert model._state.calibration is calibration
    assert_same(model, fit(dict(list(photos.items())[:35])), torch.cat(test[30:40]))
    model.add({"35": photos["35"]})
    assert model._state.calibration is not calibration


def test_a_head_with_sessions_keeps_a_base_of_two_classes():
    edited = grown("ncm", digit_features([0, 1], stop=6), digit_features([2, 3], stop=6), digit_features([4], stop=6))
    edited.remove("0")
    assert_same(edited, grown("ncm", digit_features([1, 2, 3], stop=6), digit_features([4], stop=6)))


def test_a_class_goes_with_its_last_photo_and_relabelling_may_make_one():
    model = fit(digit_features(range(3), stop=2), "np")
    model.relabel(rows(0, 0, 1), "nought")
    model.forget(rows(1, 0, 2))
    assert model.counts == {"0": 1, "2": 2, "nought": 1}
    with pytest.raises(FscilError, match="at least two classes"):
        model.forget([photo for photo in model.photos if photo.label != "2"])
    with pytest.raises(FscilError, match="into itself"):
        model.merge("2", "2")
    with pytest.raises(FscilError, match="hasn't learned row 1"):
        model.forget(rows(2, 1, 3))
    assert model.counts == {"0": 1, "2": 2, "nought": 1}


def test_a_failed_change_leaves_the_model_as_it_was():
    model = fit(digit_features(range(5), stop=9), ["np", Nearest(fail=True)])
    before = probabilities(model, QUERIES), model.photos
    with pytest.raises(FscilError, match="asked to fail"):
        model.add(digit_features([5], 20, 25))
    assert (probabilities(model, QUERIES), model.photos) == before


def test_an_old_model_takes_the_edits_that_it_took_and_points_to_sync_for_the_rest(log):
    model = load(REPOSITORY / "tests/files/format-2-grown.safetensors", device="cpu")
    count = model.counts["5"]
    model.add({"5": rows(5, 50, 52)}, extend=True)
    model.rename("5", "five")
    model.remove("0")
    assert "can't remove a class exactly" in "".join(log)
    assert model.counts["five"] == count + 2
    assert model.predict(rows(5, 50, 51), reject=0.1)[0].label == "five"
    for edit in (lambda: model.forget(rows(5, 50, 51)), lambda: model.merge("five", "1")):
        with pytest.raises(FscilError, match=r"earlier fscil.*fscil sync"):
            edit()


@pytest.mark.parametrize("method", ["cfscil", "nc-fscil", "cec"])
def test_a_trained_method_learns_its_table_again(method, folder):
    options = short_options(method, {"resnet20.size": 8})
    edited, expected = (fit(folder, f"resnet20,{method}", options=options, device="cpu") for _ in range(2))
    expected.add({"seven": digit_images(7, 0, 3)})
    edited.add({"seven": digit_images(7, 0, 3), "eight": digit_images(8, 0, 3)})
    edited.remove("eight")
    assert_same(edited, expected, folder / "test")
    with pytest.raises(FscilError, match=r"builds on a training.*sync --plugins"):
        edited.merge("digit 0", "digit 1")


def test_a_head_that_needs_images_grows_and_is_corrected_by_sync(folder):
    options = {"resnet20.size": 12, "bidist.epochs": 1, "bidist.session_steps": 2}
    edited, expected = (fit(folder, "resnet20,bidist", options=options, device="cpu") for _ in range(2))
    expected.add({"seven": digit_images(7, 0, 3)})
    edited.add({"seven": digit_images(7, 0, 4)})
    with pytest.raises(FscilError, match=r"learns from images.*fscil sync"):
        edited.forget(digit_images(7, 3, 4))
    edited.sync({one.name: one for one in (folder / "train").iterdir()} | {"seven": digit_images(7, 0, 3)})
    assert_same(edited, expected, folder / "test")
