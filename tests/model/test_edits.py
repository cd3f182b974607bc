"""Changes to a model's classes are exact or say that they aren't, and leave no trace if they fail."""

import pytest
import torch

from fscil_plugins import FscilError, fit
from helpers import Nearest, digit_features, probabilities

QUERIES = torch.cat(list(digit_features(start=100, stop=110).values()))
EXACT = ["proto", "np", "ncm", "teen", "gat", "whitened"]


def assert_same(first, second):
    for one, other in zip(probabilities(first, QUERIES), probabilities(second, QUERIES), strict=True):
        assert one == pytest.approx(other, abs=2e-3)


def base_model(plugins):
    return fit(digit_features(range(5), stop=9), plugins, options={"gat.episodes": 3} if plugins == "gat" else {})


@pytest.mark.parametrize("plugins", EXACT)
def test_shots_that_come_later_count_as_if_they_had_come_with_the_class(plugins, log):
    at_once, in_two = base_model(plugins), base_model(plugins)
    at_once.add(digit_features([5], stop=7))
    in_two.add(digit_features([5], stop=3))
    in_two.add(digit_features([5], 3, 7), extend=True)
    assert_same(at_once, in_two)
    assert not [line for line in log if "exactly" in line]


@pytest.mark.parametrize("plugins", [*EXACT, "fecam"])
def test_a_removed_class_leaves_no_trace(plugins):
    never, removed = base_model(plugins), base_model(plugins)
    never.add(digit_features([6], stop=5))
    removed.add(digit_features([5, 6], stop=5))
    removed.remove("5")
    assert_same(never, removed)


def test_a_classifier_that_cannot_edit_exactly_says_so(log):
    with pytest.raises(FscilError, match="Nearest can't remove a class"):
        base_model([Nearest]).remove("0")
    model = base_model("whitened")
    model.remove("0")
    assert "'whitened' can't remove a class exactly" in log[-1]
    assert [answer.label for answer in model.predict(digit_features([4], stop=3)["4"])] == ["4"] * 3


@pytest.mark.parametrize(("plugins", "digit"), [(["np", Nearest(fail=True)], 5), ("np,ncm", 0)])
def test_a_failed_change_leaves_the_model_as_it_was(plugins, digit):
    model = base_model(plugins)
    before = probabilities(model, QUERIES), model.counts
    with pytest.raises(FscilError, match=r"asked to fail|balanced base prototype"):
        model.add(digit_features([digit], 20, 25), extend=True)
    assert (probabilities(model, QUERIES), model.counts) == before
