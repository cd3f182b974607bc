import pytest
import torch

from builtin.references import assert_near
from fscil_plugins import fit, run
from helpers import digit_features
from internals import first_classifier

SHORT = {"fessss.base_steps": 150, "fessss.steps": 60}


def test_it_keeps_the_mean_and_the_variances_of_each_classs_unit_features():
    classes = {"a": torch.tensor([[3.0, 4, 0, 0], [0, 2, 0, 0]]), "b": torch.tensor([[0.0, 0, 5, 0], [0, 0, 0, 1]])}
    head = first_classifier(fit(classes, "fessss", options={"fessss.base_steps": 1}))
    assert_near(head.means, [[0.3, 0.9, 0, 0], [0, 0, 0.5, 0.5]])
    assert_near(head.variances, [[0.09, 0.01, 0, 0], [0, 0, 0.25, 0.25]])
    assert (head.layers["hidden"].shape, head.layers["output"].shape) == ((2, 4), (2, 2))


@pytest.mark.parametrize(
    ("replay", "variances"), [("means", [0, 0]), ("scalar", [0.05, 0.05]), ("diagonal", [0.09, 0.01])]
)
def test_an_old_class_is_replayed_with_the_chosen_variances(replay, variances, generator):
    options = {"fessss.base_steps": 1, "fessss.replay": replay}
    head = first_classifier(fit(digit_features(range(2), stop=2), "fessss", options=options))
    head.means, head.variances = torch.tensor([[1.0, 2]]), torch.tensor([[0.09, 0.01]])
    drawn = head._replayed(torch.zeros(20_000, dtype=torch.long), generator)
    assert drawn.mean(0).tolist() == pytest.approx([1, 2], abs=0.01)
    assert drawn.var(0).tolist() == pytest.approx(variances, abs=0.003)


def test_a_novel_class_gets_the_variances_of_its_shots_and_of_the_noise():
    model = fit(digit_features(range(2)), "fessss", options={"fessss.base_steps": 1, "fessss.steps": 1})
    model.add(digit_features([2], stop=1))
    variances = first_classifier(model).variances
    assert_near(variances[2], 4 * variances[:2].mean(0))


def test_it_learns_novel_digits_and_keeps_the_base_ones(features):
    summary = run("fessss", dataset=features, base=6, ways=2, options=SHORT)["summary"]
    assert summary["base"]["mean"] > 75 and summary["novel"]["mean"] > 75
