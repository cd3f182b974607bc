import pytest
import torch

from builtin.references import assert_near
from fscil_plugins import fit, run
from helpers import digit_features
from internals import first_classifier

ONE_STEP = {"fessss.steps": 1, "fessss.session_steps": 1}


@pytest.mark.parametrize(
    ("replay", "variances"), [("means", [0, 0]), ("scalar", [0.05, 0.05]), ("diagonal", [0.09, 0.01])]
)
def test_an_old_class_is_replayed_with_the_chosen_variances(replay, variances, generator):
    model = fit(digit_features(range(2), stop=2), "fessss", options=ONE_STEP | {"fessss.replay": replay})
    head = first_classifier(model)
    head.means, head.deviations = torch.tensor([[1.0, 2]]), torch.tensor([[0.3, 0.1]])
    drawn = head.replayed(torch.zeros(20_000, dtype=torch.long), generator)
    assert drawn.mean(0).tolist() == pytest.approx([1, 2], abs=0.01)
    assert drawn.var(0).tolist() == pytest.approx(variances, abs=0.003)


def test_a_class_of_one_shot_gets_the_variances_of_the_noise():
    model = fit(digit_features(range(2)), "fessss", options=ONE_STEP)
    model.add(digit_features([2], stop=1))
    variances = first_classifier(model).deviations.square()
    assert_near(variances[2], 4 * variances[:2].mean(0))


@pytest.mark.slow
def test_the_noise_moves_accuracy_to_the_novel_classes_of_real_features(data):
    def novel_and_base(spread):
        file = data / "features/flowers-resnet18.safetensors"
        options = {"fessss.spread": spread, "fessss.steps": 600, "fessss.lr": 0.3, "fessss.session_steps": 200}
        summary = run("fessss", dataset=file, base=60, ways=20, options=options)["summary"]
        return summary["novel"]["mean"], summary["base"]["mean"]

    (novel, base), (novel_without, _) = novel_and_base(4), novel_and_base(0)
    assert novel > novel_without + 3 and min(novel, base) > 60
