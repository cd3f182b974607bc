import itertools

import torch
from torch import tensor

from builtin.references import assert_near, cross_entropy
from fscil_builtin.trainers.alice import cosface_loss, pair_labels


def test_cosface_takes_the_margin_off_the_true_class():
    loss = cosface_loss(tensor([[0.5, 0.2, -0.1]]), tensor([0]), scale=30, margin=0.4)
    assert_near(loss, cross_entropy([3, 6, -3], 0))


def test_each_unordered_pair_of_classes_gets_one_label():
    first, second = tensor(list(itertools.combinations(range(60), 2))).T
    assert pair_labels(first, second, 60).tolist() == list(range(60, 1830))
    assert torch.equal(pair_labels(second, first, 60), pair_labels(first, second, 60))
