import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from builtin.references import draw_linear_weights
from builtin.seeded_features import (
    BASE,
    DIMENSIONS,
    QUERIES,
    SESSIONS,
    as_tensor,
    draw_classes,
    generator_of,
    labels_of,
    logits_of,
    make_session,
    softmax,
    teach,
)
from fscil_builtin.classifiers import _linear_descent
from fscil_builtin.classifiers.sgd import LinearHead
from fscil_plugins import Trainer, learned, run
from helpers import Pixels

OPTIONS = {"base_steps": 25, "base_lr": 2.0, "steps": 10, "lr": 0.5}


def descend(weights, batches, rate, first_row=0):
    """Return the weights after SGD with momentum 0.9 on the cross-entropy. Rows before `first_row` stay fixed."""
    velocity = np.zeros_like(weights)
    for features, labels in batches:
        errors = softmax(features @ weights.T) - np.eye(len(weights))[labels]
        gradient = errors.T @ features / len(features)
        gradient[:first_row] = 0
        velocity = 0.9 * velocity + gradient
        weights = weights - rate * velocity
    return weights


def mean_squared_norm(classes):
    return np.square(np.concatenate(classes)).sum(1).mean()


def reference_weights(update):
    base_batch = (np.concatenate(BASE), labels_of(BASE))
    base_rate = OPTIONS["base_lr"] / mean_squared_norm(BASE)
    weights = descend(np.zeros((len(BASE), DIMENSIONS)), [base_batch] * OPTIONS["base_steps"], base_rate)

    for number, classes in enumerate(SESSIONS[1:], start=1):
        known = len(weights)
        new_rows = draw_linear_weights(generator_of(number), len(classes), DIMENSIONS)
        weights = np.concatenate([weights, new_rows.numpy()])
        first_row = {"none": len(weights), "current": known, "novel": len(BASE), "all": 0}[update]
        batch = (np.concatenate(classes), labels_of(classes, known))
        weights = descend(weights, [batch] * OPTIONS["steps"], OPTIONS["lr"] / mean_squared_norm(BASE), first_row)
    return weights


@pytest.mark.parametrize("update", ["none", "current", "novel", "all"])
def test_sgd_is_gradient_descent_with_momentum_on_the_cross_entropy(update):
    head = teach(LinearHead(update=update, **OPTIONS))
    assert_allclose(logits_of(head), QUERIES @ reference_weights(update).T, atol=1e-3)


def test_sgd_draws_batches_of_256_from_a_larger_session():
    classes = draw_classes([100, 120, 80])
    features = np.concatenate(classes)
    generator = generator_of(0)
    batches = []
    for _ in range(OPTIONS["base_steps"]):
        rows = torch.randint(len(features), (256,), generator=generator).numpy()
        batches.append((features[rows], labels_of(classes)[rows]))

    expected = descend(np.zeros((3, DIMENSIONS)), batches, OPTIONS["base_lr"] / mean_squared_norm(classes))
    assert_allclose(teach(LinearHead(**OPTIONS), [classes]).class_weights(), expected, atol=1e-4)


def test_sgd_starts_from_the_trainers_head():
    trained_head = as_tensor(QUERIES[: len(BASE)])
    head = teach(LinearHead(**OPTIONS), [BASE], exports={"head": trained_head})
    assert torch.equal(head.class_weights(), trained_head)


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ("none", []),
        ("current", ["current"]),
        ("novel", ["earlier novel", "current"]),
        ("all", ["base", "earlier novel", "current"]),
    ],
)
def test_sgd_updates_only_the_rows_that_it_is_told_to(update, expected):
    old_rows = teach(LinearHead(update=update, **OPTIONS), SESSIONS[:2]).weights
    untrained_rows = teach(LinearHead(update="none", **OPTIONS)).weights[6:]
    before = torch.cat([old_rows, untrained_rows])
    after = teach(LinearHead(update=update, **OPTIONS)).weights

    groups = {"base": slice(0, 4), "earlier novel": slice(4, 6), "current": slice(6, 8)}
    assert [name for name, rows in groups.items() if not torch.equal(before[rows], after[rows])] == expected


def test_sgd_still_knows_its_novel_rows_after_a_base_class_is_removed():
    head = teach(LinearHead(update="novel", **OPTIONS), SESSIONS[:2])
    head.remove_class(0)
    before = head.weights
    head.on_session(make_session(2, SESSIONS[2], known=5))
    assert (head.weights[:5] != before).any(1).tolist() == [False, False, False, True, True]


class KeepsAHead(Trainer):
    head: torch.Tensor = learned()

    def train_base(self, training):
        self.head = torch.zeros(training.classes, training.dimensions)


class ExportsAHead(KeepsAHead):
    exports = ("head",)


@pytest.mark.parametrize(("trainer", "is_taken"), [(KeepsAHead, False), (ExportsAHead, True)])
def test_sgd_starts_only_from_a_head_that_the_trainer_declares(trainer, is_taken, folder):
    result = run([Pixels, trainer, "sgd"], dataset=folder, base=4, ways=2, options={"sgd.base_steps": 2})
    assert (result["runs"][0]["diagnostics"]["sgd"][0]["weight_norms"] == [0] * 4) == is_taken


def test_all_rates_of_a_rehearsal_descend_as_each_does_alone(generator):
    weights, shots = torch.randn(7, DIMENSIONS, generator=generator), torch.randn(6, DIMENSIONS, generator=generator)
    labels, rates = torch.tensor([5, 5, 5, 6, 6, 6]), torch.tensor([0.01, 0.3])
    heads = weights.repeat(2, 1, 1)
    together = _linear_descent._descend_at_each_rate(heads[:, :5], heads[:, 5:], shots, labels, 10, rates)
    for rate, found in zip(rates.tolist(), together, strict=True):
        alone = _linear_descent.descend(weights, shots, labels, generator, first_row=5, steps=10, lr=rate)
        torch.testing.assert_close(found, alone[5:])
