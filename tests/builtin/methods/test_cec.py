import pytest
import torch
from torch import tensor

from builtin.references import assert_near
from builtin.short_trainings import short_run
from fscil_builtin._attention import initial_weights
from fscil_builtin.methods._cec_training import episode_logits, with_rotated_classes
from fscil_plugins import FscilError


def test_each_class_is_turned_by_its_own_angle():
    two_classes = torch.arange(4.0).view(1, 1, 1, 2, 2).repeat(2, 1, 1, 1, 1)
    upright = [0, 1, 2, 3]
    quarter_turn = [1, 3, 0, 2]
    half_turn = [3, 2, 1, 0]
    found = with_rotated_classes(two_classes, tensor([1, 2]))
    assert found.flatten(1).tolist() == [upright, upright, quarter_turn, half_turn]


def test_an_episode_scores_its_queries_against_the_first_image_of_each_class(generator):
    attention = initial_weights(3, generator)
    attention["output"].zero_()  # What remains is the cosine of centred features.
    features = tensor([[[1.0, 0, -1], [1, 0, -1]], [[0, 1, -1], [1, -1, 0]]])
    logits, targets = episode_logits(attention, features)
    assert_near(logits, [[16, 8], [8, -8]])
    assert targets.tolist() == [0, 1]


def test_episodes_that_do_not_fit_are_refused_before_the_first_stage(cache, log, monkeypatch):
    convolve = torch.nn.Conv2d.forward

    def convolve_on_a_small_card(layer, images):
        if torch.is_grad_enabled() and len(images) > 40:
            raise torch.OutOfMemoryError
        return convolve(layer, images)

    monkeypatch.setattr(torch.nn.Conv2d, "forward", convolve_on_a_small_card)
    with pytest.raises(FscilError, match=r"episodes of 48 images don't fit.*Lower ways or queries"):
        short_run("cec", options={"cec.queries": 5})
    assert not [line for line in log if "Epoch" in line]

    short_run("cec", options={"cec.queries": 4})
    assert [line for line in log if "Epoch" in line]
