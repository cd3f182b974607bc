import numpy as np
from torch import tensor

from builtin.references import assert_near, cross_entropy
from builtin.seeded_features import softmax
from builtin.short_trainings import short_run
from fscil_builtin.methods import _fact_training
from fscil_builtin.methods._fact_training import mixture_loss, virtual_loss
from fscil_builtin.methods.fact import log_probabilities


def test_an_image_is_sent_to_the_virtual_class_that_is_assigned_to_its_class():
    logits = tensor([[5.0, 1, 2, 3]])
    is_assigned = tensor([[True, False], [False, True]])
    assert_near(virtual_loss(logits, tensor([0]), is_assigned), cross_entropy([1, 2, 3], 1))
    assert_near(virtual_loss(logits, tensor([1]), is_assigned), cross_entropy([5, 2, 3], 2))


def test_a_mixture_is_sent_to_a_virtual_class_and_then_to_a_base_class():
    loss = mixture_loss(tensor([[1.0, 2, 4, 3]]), base_classes=2)
    assert_near(loss, cross_entropy([1, 2, 4, 3], 2) + cross_entropy([1, 2, 3], 1))


def test_inference_goes_partly_through_the_virtual_prototypes():
    prototypes = tensor([[2.0, 0], [0, 5]])
    virtual_prototypes = tensor([[0.8, 0.6]])
    found = log_probabilities(tensor([[3.0, 4]]), prototypes, virtual_prototypes, eta=tensor(0.1))

    cosine_with_virtual = 0.96
    through_virtual = softmax(cosine_with_virtual * np.array([0.8, 0.6]))
    direct = softmax(16 * np.array([0.6, 0.8]))
    assert_near(found[0].exp(), 0.1 * through_virtual + 0.9 * direct)


def test_inference_keeps_only_the_forty_most_similar_virtual_prototypes():
    prototypes = tensor([[0.0, 1], [0, -1]])
    virtual_prototypes = tensor([[1.0, 0]] * 40 + [[0.6, 0.8]])  # Only the last one favours a class.
    found = log_probabilities(tensor([[1.0, 0]]), prototypes, virtual_prototypes, eta=tensor(1.0))
    assert_near(found[0].exp(), [0.5, 0.5])


def test_the_total_loss_adds_both_virtual_losses_to_the_cross_entropy(monkeypatch, cache):
    """With the two virtual losses fixed, a head of zeros leaves the logarithm of the number of base classes."""
    monkeypatch.setattr(_fact_training, "cosines", lambda features, weights: 0 * features @ weights.T)
    monkeypatch.setattr(_fact_training, "virtual_loss", lambda *_: 3.0)
    monkeypatch.setattr(_fact_training, "mixture_loss", lambda *_: 50.0)
    result = short_run("fact", options={"fact.gamma": 0.1, "fact.start": 0.5})
    assert_near(
        tensor([epoch["loss"] for epoch in result["runs"][0]["training"]["fact"]]), [np.log(4), np.log(4) + 0.3 + 5]
    )
