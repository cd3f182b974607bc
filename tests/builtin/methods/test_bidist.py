import math

import numpy as np
import pytest
import torch
from torch import tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from builtin.references import assert_near, cross_entropy
from builtin.seeded_features import softmax
from fscil_builtin.methods import bidist
from fscil_builtin.methods._bidist_loss import DistillationLogits, session_loss
from fscil_builtin.methods._bidist_mlps import apply_gate
from fscil_builtin.methods._resnet import split_before_last_stage
from internals import engine_of, first_classifier, logits

# This learning rate keeps a part of the model as it is.
FROZEN = 1e-12

# Whatever it sees, this gate gives a quarter to the base branch and three quarters to the novel branch.
FIXED_GATE = {
    "hidden": torch.zeros(1, 4),
    "hidden_bias": torch.zeros(1),
    "output": torch.zeros(2, 1),
    "bias": tensor([0, math.log(3)]),
}


def test_the_gate_mixes_the_branches_and_sends_them_no_gradient():
    novel_logits = tensor([[0.0, 8]], requires_grad=True)
    mixed_logits, _ = apply_gate(FIXED_GATE, tensor([[4.0, 0]]), novel_logits)
    assert_near(mixed_logits[0], [1, 6])
    assert not mixed_logits.requires_grad


def test_the_session_loss_adds_its_six_terms():
    # The first image is a shot of the novel class 1, and the second is the exemplar of the base class 0.
    batch_logits = DistillationLogits(
        base=tensor([[4.0, 0], [2, 1]]), previous=tensor([[0.0, 8], [5, 5]]), student=tensor([[1.0, 3], [6, 2]])
    )
    base_shares = tensor([0.25, 1])
    found = session_loss(batch_logits, tensor([1, 0]), base_shares, FIXED_GATE, base_classes=1, shots=1)

    teacher = softmax(np.array([[1, 6], [2, 1]]) / 16)
    student = softmax(np.array([[1, 3], [6, 2]]) / 16)
    shot_loss = cross_entropy([1, 3], 1)
    exemplar_loss = cross_entropy([6, 2], 0)
    distillation_loss = 16**2 * (teacher * np.log(teacher / student)).sum(1).mean()
    share_penalty = 1 - 0.25
    mixture_loss = (cross_entropy([1.75, 2.25], 1) + cross_entropy([5, 1.75], 0)) / 2
    gate_loss = -(math.log(0.75) + math.log(0.25)) / 2
    assert_near(
        found,
        shot_loss + 5 * exemplar_loss + 100 * distillation_loss + share_penalty + 5 * mixture_loss + 50 * gate_loss,
    )


@pytest.fixture
def session_losses(monkeypatch):
    """The loss of each step of the later sessions from now on."""
    losses = []

    def record(*arguments, **keywords):
        loss = session_loss(*arguments, **keywords)
        losses.append(loss.item())
        return loss

    monkeypatch.setattr(bidist, "session_loss", record)
    return losses


def after_one_session(**options):
    model = fit_base("bidist", **{"session_steps": 30, "freeze_batch_norm": True} | options)
    model.add(FIRST_SESSION)
    return model


@pytest.mark.parametrize("freeze", [False, True])
def test_later_sessions_learn_their_classes_and_keep_the_earlier_ones(freeze):
    model = after_one_session(freeze_batch_norm=freeze)
    model.add(SECOND_SESSION)
    for classes in (BASE, FIRST_SESSION, SECOND_SESSION):
        assert accuracy_on_new_patches(model, classes) >= 0.7
    assert first_classifier(model).stored_images == len(model.classes)


def test_training_the_novel_branch_alone_lowers_the_loss(session_losses):
    model = after_one_session(session_lr=1e-4, mlp_lr=FROZEN)
    assert session_losses[-1] < session_losses[0] - 0.02

    trained = first_classifier(model)
    _, base_stage = split_before_last_stage(engine_of(model).networks[0].module)
    assert not torch.allclose(trained.weights, trained.frozen_weights, atol=1e-5)
    assert any(not torch.equal(tensor, trained.last_stage[name]) for name, tensor in base_stage.state_dict().items())


def test_the_gate_learns_to_send_each_image_to_its_branch():
    model = after_one_session(session_lr=FROZEN)
    one_image_per_class = [images[0] for images in (BASE | FIRST_SESSION).values()]
    scores = logits(model, one_image_per_class)  # Both branches give these, since neither has changed.

    _, gate_logits = apply_gate(first_classifier(model).gate, scores, scores)
    novel_shares = gate_logits.softmax(1)[:, 1]
    assert novel_shares[: len(BASE)].max() < 0.3
    assert novel_shares[len(BASE) :].min() > 0.7


def test_prediction_uses_the_trained_novel_branch():
    shots = FIRST_SESSION["yellow"]
    difference = logits(after_one_session(), shots) - logits(after_one_session(session_lr=FROZEN), shots)
    assert difference.abs().max() > 0.005


@pytest.mark.parametrize("freeze", [False, True])
def test_the_novel_branch_updates_its_batch_norm_unless_that_is_frozen(freeze):
    model = after_one_session(session_lr=FROZEN, freeze_batch_norm=freeze)
    _, base_stage = split_before_last_stage(engine_of(model).networks[0].module)
    name = next(name for name in base_stage.state_dict() if name.endswith("running_mean"))
    assert torch.equal(first_classifier(model).last_stage[name], base_stage.state_dict()[name]) == freeze


def test_a_step_replays_25_novel_exemplars_however_few_there_are(monkeypatch):
    model = after_one_session()
    replayed = []

    def record(logits, labels, *arguments, shots, **keywords):
        replayed.append(labels[shots:].tolist())
        return session_loss(logits, labels, *arguments, shots=shots, **keywords)

    monkeypatch.setattr(bidist, "session_loss", record)
    model.add(SECOND_SESSION)
    assert sorted(replayed[0][:4]) == [0, 1, 2, 3]
    assert len(replayed[0][4:]) == 25
    assert set(replayed[0][4:]) == {4, 5}
