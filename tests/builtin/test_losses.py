"""The baselines' losses and inference, against small cases worked out with plain arithmetic."""

import itertools
import math

import pytest
import torch
from torch import tensor

from fscil_builtin._attention import initial_weights
from fscil_builtin.trainers import _contrast, alice, bidist, cec, fact, savc


def softmax(values):
    return [math.exp(value) / sum(map(math.exp, values)) for value in values]


def ce(values, target):
    return -math.log(softmax(values)[target])


def close(found, expected):
    return found.tolist() == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_alice_takes_the_margin_off_the_true_class():
    assert close(alice.cosface_loss(tensor([[0.5, 0.2, -0.1]]), tensor([0]), 30, 0.4), ce([3, 6, -3], 0))


def test_alice_numbers_each_unordered_pair_once():
    first, second = tensor(list(itertools.combinations(range(60), 2))).T
    assert alice.pair_labels(first, second, 60).tolist() == list(range(60, 1830))
    assert torch.equal(alice.pair_labels(second, first, 60), alice.pair_labels(first, second, 60))


def test_fact_sends_an_image_to_its_assigned_virtual_class():
    logits, assigned = tensor([[5.0, 1, 2, 3]]), tensor([[1.0, 0], [0, 1]])
    assert close(fact.virtual_loss(logits, tensor([0]), assigned), ce([1, 2, 3], 1))
    assert close(fact.virtual_loss(logits, tensor([1]), assigned), ce([5, 2, 3], 2))


def test_fact_sends_a_mixture_to_a_virtual_class_and_then_to_a_base_one():
    assert close(fact.mixture_loss(tensor([[1.0, 2, 4, 3]]), 2), ce([1, 2, 4, 3], 2) + ce([1, 2, 3], 1))


def test_fact_infers_through_its_virtual_prototypes():
    found = fact.log_probabilities(tensor([[3.0, 4]]), tensor([[2.0, 0], [0, 5]]), tensor([[0.8, 0.6]]), tensor(0.1))
    through, direct = softmax([0.96 * 0.8, 0.96 * 0.6]), softmax([16 * 0.6, 16 * 0.8])
    assert close(found[0].exp(), [0.1 * a + 0.9 * b for a, b in zip(through, direct, strict=True)])


def test_fact_keeps_the_forty_most_similar_virtual_prototypes():
    virtual = tensor([[1.0, 0]] * 40 + [[0.6, 0.8]])
    found = fact.log_probabilities(tensor([[1.0, 0]]), tensor([[0.0, 1], [0, -1]]), virtual, tensor(1.0))
    assert close(found[0].exp(), [0.5, 0.5])


def test_savc_sets_each_positive_against_the_negatives_alone():
    queue, labels = tensor([[0.5, 0], [0.7, 0], [0.6, 0]]), tensor([3, 1, -1])
    found = _contrast.contrastive_loss(tensor([[1.0, 0]]), tensor([[0.8, 0.6]]), tensor([3]), queue, labels)
    assert close(found, sum(ce([positive / 0.07, 0.7 / 0.07, 0.6 / 0.07], 0) for positive in (0.8, 0.5)) / 2)


def test_savc_views_are_rotations_and_channel_orders():
    images = torch.arange(24.0).view(2, 3, 2, 2)
    assert _contrast.fantasise(images, 2)[1, 0].tolist() == [[3, 2], [1, 0]]
    twelve = _contrast.fantasise(images, 12)
    assert twelve[12:15, :, 0, 0].tolist() == [[12, 16, 20], [16, 20, 12], [20, 12, 16]]
    assert len(twelve.unique(dim=0)) == 24


def test_savc_local_crops_overlap_the_key():
    draws = iter(tensor([[[0.7, 0.7, 0.2, 0.2]], [[0.4, 0.4, 0.2, 0.2]], [[0.1, 0.1, 0.2, 0.2]]]))
    assert close(
        _contrast.overlapping_boxes(tensor([[0, 0, 0.5, 0.5]]), lambda: next(draws), 3)[0], [0.4, 0.4, 0.2, 0.2]
    )


def test_savc_averages_the_cosines_of_its_views():
    assert close(savc.mean_cosines(tensor([[3.0, 4, 0, 9]]), tensor([[1.0, 0, 0, 2]]), 2)[0], [(0.6 + 1) / 2])


def test_cec_turns_each_class_by_its_own_angle():
    images = torch.arange(4.0).view(1, 1, 1, 2, 2).repeat(2, 1, 1, 1, 1)
    assert cec.with_rotated_classes(images, tensor([1, 2])).flatten(1).tolist()[1:] == [
        [0, 1, 2, 3],
        [1, 3, 0, 2],
        [3, 2, 1, 0],
    ]


def test_cec_scores_queries_against_each_class_first_image():
    attention = initial_weights(3, torch.Generator().manual_seed(0))
    attention["output"].zero_()  # What remains is the cosine of centred features.
    features = tensor([[[1.0, 0, -1], [1, 0, -1]], [[0, 1, -1], [1, -1, 0]]])
    assert close(cec.episode_loss(attention, features), (ce([16, 8], 0) + ce([8, -8], 1)) / 2)


GATE = {
    "hidden": torch.zeros(1, 4),
    "hidden_bias": torch.zeros(1),
    "output": torch.zeros(2, 1),
    "bias": tensor([0, math.log(3)]),
}


def test_bidist_mixes_its_branches_by_the_gate_and_shields_them_from_it():
    adapted = tensor([[0.0, 8]], requires_grad=True)
    prediction, _ = bidist.gated(GATE, tensor([[4.0, 0]]), adapted)
    assert close(prediction[0], [1, 6])
    assert not prediction.requires_grad


def test_bidist_adds_its_six_losses():
    frozen, previous, student = [[4.0, 0], [2, 1]], [[0.0, 8], [5, 5]], [[1.0, 3], [6, 2]]
    logits = tensor(frozen), tensor(previous), tensor(student)
    found = bidist.session_loss(logits, tensor([1, 0]), tensor([0.25, 1]), GATE, base=1, shots=1)
    divergence = sum(
        t * math.log(t / s)
        for teacher, own in zip([[1, 6], [2, 1]], student, strict=True)
        for t, s in zip(softmax([x / 16 for x in teacher]), softmax([x / 16 for x in own]), strict=True)
    )
    mixed, gate = ce([1.75, 2.25], 1) + ce([5, 1.75], 0), -math.log(0.75) - math.log(0.25)
    assert close(
        found, ce([1, 3], 1) + 5 * ce([6, 2], 0) + 25600 * divergence / 2 + 0.75 + 5 * mixed / 2 + 50 * gate / 2
    )
