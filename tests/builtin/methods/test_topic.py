import pytest
import torch
import torch.nn.functional as F
from torch import tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from builtin.references import assert_near
from fscil_builtin.methods._neural_gas import fit_gas
from fscil_builtin.methods._topic_losses import anchor_loss, max_loss, min_loss
from fscil_builtin.methods._topic_training import inverse_variances
from internals import engine_of, first_classifier

BASE_IMAGES = [image for images in BASE.values() for image in images]


def test_the_gas_gives_each_cluster_a_node_with_its_middle_image_and_its_variances(generator):
    offsets = tensor([[-1.0, 0], [0, 0], [1, 0]])
    centres = tensor([[0.0, 0], [20, 0], [0, 20]])
    features = torch.cat([centre + (width + 1) * offsets for width, centre in enumerate(centres)])
    gas = fit_gas(features, 3, generator)
    order = gas.nearest_rows.argsort()
    assert gas.nearest_rows[order].tolist() == [1, 4, 7]
    assert torch.allclose(gas.variances[order], tensor([[2 / 3, 0], [8 / 3, 0], [6, 0]]), atol=1e-3)


def test_a_feature_that_varies_less_is_held_more_firmly():
    assert_near(inverse_variances(tensor([[0.0, 2]])), [[1.5, 0.5]])
    assert_near(anchor_loss(tensor([[1.0, 2]]), torch.zeros(1, 2), tensor([[1.5, 0.5]])), (1.5 * 1 + 0.5 * 4) / 2)


def test_the_min_loss_is_half_the_squared_distance_to_the_centre():
    assert_near(min_loss(tensor([[3.0, 4], [0, 0]]), torch.zeros(2, 2)), 25 / 4)


def test_only_the_nearest_node_of_another_class_pushes_and_only_within_the_margin():
    features, nodes = tensor([[0.0], [5]]), tensor([[0.0], [0.2], [0.4]])
    assert_near(max_loss(features, tensor([7, 7]), nodes, tensor([7, 1, 2]), margin=0.5), (0.3 + 0) / 2)


def drift(**options):
    """Return the largest cosine distance between a base image's features before and after two sessions."""
    model = fit_base("topic", nodes=12, session_epochs=40, **options)
    before = model.encode(BASE_IMAGES)
    model.add(FIRST_SESSION)
    model.add(SECOND_SESSION)
    return 1 - F.cosine_similarity(before, model.encode(BASE_IMAGES)).min().item()


@pytest.mark.slow
def test_each_session_learns_its_classes_and_stores_its_shots():
    model = fit_base("topic", nodes=12, kept_shots=2, session_epochs=70)
    assert accuracy_on_new_patches(model, BASE) >= 0.9
    for classes in (FIRST_SESSION, SECOND_SESSION):
        model.add(classes)
        assert accuracy_on_new_patches(model, classes) >= 0.9
    assert first_classifier(model).stored_images == 12 + 3 * 2


@pytest.mark.slow
def test_the_anchors_hold_the_old_features():
    assert drift() < drift(anchor_weight=0) / 5


@pytest.mark.slow
def test_a_session_changes_only_the_last_blocks_parameters_and_adds_weights():
    model = fit_base("topic", nodes=12)
    before, weights = engine_of(model).networks[0].module.state_dict(), first_classifier(model).weights
    model.add(FIRST_SESSION)
    after = engine_of(model).networks[0].module.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith("layer3.2.") and name.endswith(("weight", "bias"))}
    assert torch.equal(first_classifier(model).weights[:4], weights)
