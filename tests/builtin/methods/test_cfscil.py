import math

import numpy as np
import pytest
import torch
from torch import tensor

from builtin.colour_patches import BASE, FIRST_SESSION, accuracy_on_new_patches, fit_base
from builtin.references import assert_near
from fscil_builtin.methods._cfscil_losses import alignment, episode_loss, nudging_loss, similarities
from fscil_builtin.methods.cfscil import nudged
from internals import first_classifier


def test_an_episode_sharpens_absolute_similarities():
    def soft_absolute(cosine):
        return 1 / (1 + math.exp(5 - 10 * cosine)) + 1 / (1 + math.exp(5 + 10 * cosine))

    sharpened = np.array([soft_absolute(0.2), soft_absolute(-0.7), soft_absolute(0.5)])
    first, second, third = sharpened / sharpened.sum()
    expected = -(math.log(1 - first) + math.log(second) + math.log(1 - third)) / 3
    assert_near(episode_loss(tensor([[0.2, -0.7, 0.5]]), tensor([1])), expected)


def test_nudging_weighs_repulsion_against_the_distance_from_the_start():
    # After tanh, the prototypes are (0.6, 0), (0.3, 0.4) and (0, 0.5), so the pairs' cosines are 0.6, 0 and 0.8.
    prototypes = tensor([[0.6, 0], [0.3, 0.4], [0, 0.5]]).atanh()
    starts = tensor([[0.5, 0]] * 3).atanh()
    repulsion = sum(2 * math.cosh(4 * cosine) - 2 for cosine in (0.6, 0, 0.8)) / 3
    assert_near(alignment(prototypes, starts), (1 + 0.6 + 0) / 3)
    assert_near(nudging_loss(prototypes, starts), repulsion + (0 + 0.4 + 1) / 3)


def test_nudged_prototypes_are_nearly_orthogonal(generator):
    prototypes = 0.3 * (torch.randn(4, 32, generator=generator) + 1)
    assert similarities(prototypes, prototypes).triu(1).max() > 0.4
    assert similarities(nudged(prototypes), nudged(prototypes)).triu(1).abs().max() < 0.1


def grown(mode):
    model = fit_base("cfscil", mode=mode, episodes=8, shots=3)
    model.add(FIRST_SESSION)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("mode", [1, 2, 3])
def test_each_mode_learns_new_classes_and_keeps_the_earlier_ones(mode):
    model = grown(mode)
    assert accuracy_on_new_patches(model, BASE) >= 0.9
    assert accuracy_on_new_patches(model, FIRST_SESSION) >= 0.9


@pytest.mark.slow
def test_the_second_mode_moves_towards_signs_and_the_third_towards_orthogonality():
    plain, signed, spread = (plugin.projection(plugin.means) for plugin in map(first_classifier, map(grown, (1, 2, 3))))
    assert alignment(signed, signed.sign()) > alignment(plain, plain.sign())
    assert similarities(spread, spread).triu(1).abs().sum() < 0.9 * similarities(plain, plain).triu(1).abs().sum()
