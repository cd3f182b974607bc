import numpy as np
import pytest
import torch
from torch import tensor

from builtin.colour_patches import (
    BASE,
    FIRST_SESSION,
    SECOND_SESSION,
    accuracy_on_new_patches,
    cross_entropy_on,
    fit_base,
)
from builtin.references import assert_near, cross_entropy
from fscil_builtin.methods._savc_contrast import contrastive_loss
from fscil_builtin.methods._savc_views import fantasise, joint_labels, overlapping_boxes
from fscil_builtin.methods.savc import mean_cosines
from internals import engine_of, first_classifier, raw_features

TWO_IMAGES = torch.arange(24.0).view(2, 3, 2, 2)


def test_each_positive_competes_with_the_negatives_alone():
    query = tensor([[1.0, 0]])
    key = tensor([[0.8, 0.6]])
    queue = tensor([[0.5, 0], [0.7, 0], [0.6, 0]])
    found = contrastive_loss(query, key, tensor([3]), queue, queued_labels=tensor([3, 1, -1]))

    negatives = [0.7, 0.6]
    losses = [cross_entropy(np.array([positive, *negatives]) / 0.07, 0) for positive in (0.8, 0.5)]
    assert_near(found, np.mean(losses))


def test_the_second_of_two_views_is_a_half_turn():
    assert fantasise(TWO_IMAGES, 2)[1, 0].tolist() == [[3, 2], [1, 0]]


def test_twelve_views_are_rotations_in_three_channel_orders():
    views = fantasise(TWO_IMAGES, 12)
    assert views[12:15, :, 0, 0].tolist() == [[12, 16, 20], [16, 20, 12], [20, 12, 16]]
    assert len(views.unique(dim=0)) == 24


def test_each_view_of_a_class_has_its_own_label():
    assert joint_labels(tensor([3, 0]), views=2).tolist() == [6, 7, 0, 1]


def test_a_local_crop_is_the_first_that_overlaps_the_key():
    outside = [0.7, 0.7, 0.2, 0.2]
    partly_inside = [0.4, 0.4, 0.2, 0.2]
    inside = [0.1, 0.1, 0.2, 0.2]
    draws = iter(tensor([[outside], [partly_inside], [inside]]))
    boxes = overlapping_boxes(tensor([[0, 0, 0.5, 0.5]]), lambda: next(draws), attempts=3)
    assert_near(boxes[0], partly_inside)


def test_a_score_is_the_mean_of_the_views_cosines():
    found = mean_cosines(tensor([[3.0, 4, 0, 9]]), tensor([[1.0, 0, 0, 2]]), views=2)
    assert_near(found[0], [(0.6 + 1) / 2])


def after_one_session(**options):
    model = fit_base("savc", **options)
    model.add(FIRST_SESSION)
    return model


@pytest.mark.parametrize("finetune", [False, True])
def test_later_sessions_learn_their_classes_and_keep_the_earlier_ones(finetune):
    model = after_one_session(finetune=finetune)
    model.add(SECOND_SESSION)
    for classes in (BASE, FIRST_SESSION, SECOND_SESSION):
        assert accuracy_on_new_patches(model, classes) >= 0.7


def test_a_later_session_appends_the_mean_features_of_its_classes():
    model = after_one_session()
    images = BASE | FIRST_SESSION
    means = [raw_features(model, images[name]).mean(0) for name in model.classes]
    torch.testing.assert_close(first_classifier(model).prototypes, torch.stack(means), atol=1e-4, rtol=1e-4)


def test_finetuning_lowers_the_loss_on_the_shots():
    plain_loss = cross_entropy_on(after_one_session(), FIRST_SESSION)
    assert cross_entropy_on(after_one_session(finetune=True), FIRST_SESSION) < 0.97 * plain_loss


def test_finetuning_changes_only_the_new_prototypes_and_the_last_stage():
    plain_model = after_one_session()
    tuned = first_classifier(after_one_session(finetune=True))

    distances = (tuned.prototypes - first_classifier(plain_model).prototypes).norm(dim=1)
    assert (distances > 1e-3).tolist() == [False] * len(BASE) + [True] * len(FIRST_SESSION)

    base_state = engine_of(plain_model).networks[0].module.state_dict()
    changed = [name for name in base_state if not torch.equal(base_state[name], tuned.network[name])]
    assert {name.split(".")[0] for name in changed} == {"layer3"}
