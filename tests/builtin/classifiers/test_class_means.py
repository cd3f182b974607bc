"""The heads that consist of one prototype per class: `proto`, `np`, `ncm` and `teen`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from builtin.references import teen_prototype
from builtin.seeded_features import BASE, CLASSES, NOVEL, QUERIES, as_tensor, logits_of, means_of, teach, unit
from fscil_builtin.classifiers.ncm import NearestClassMean
from fscil_builtin.classifiers.normalized import NormalizedPrototypes
from fscil_builtin.classifiers.proto import Prototypes
from fscil_builtin.classifiers.teen import Teen


def balanced_prototype(features, shots):
    distances = 1 - unit(features) @ unit(features.mean(0))
    return features[np.argsort(distances)[:shots]].mean(0)


def test_proto_takes_dot_products_with_the_raw_means():
    assert_allclose(logits_of(teach(Prototypes())), QUERIES @ means_of(CLASSES).T, atol=1e-3)


def test_np_normalises_each_mean_after_averaging():
    assert_allclose(logits_of(teach(NormalizedPrototypes())), QUERIES @ unit(means_of(CLASSES)).T, atol=1e-4)


@pytest.mark.parametrize(
    ("head_class", "novel_weights"), [(Prototypes, means_of(NOVEL)), (NormalizedPrototypes, unit(means_of(NOVEL)))]
)
def test_base_classes_can_keep_the_trainers_weights_as_they_are(head_class, novel_weights):
    trained_weights = QUERIES[: len(BASE)]
    head = teach(head_class(base="trained"), exports={"head": as_tensor(trained_weights)})
    assert_allclose(logits_of(head), QUERIES @ np.concatenate([trained_weights, novel_weights]).T, atol=1e-3)


@pytest.mark.parametrize(("options", "shots"), [({}, 5), ({"shots": 2}, 2)])
def test_ncm_averages_only_the_most_central_images_of_a_base_class(options, shots):
    base_prototypes = [balanced_prototype(features, shots) for features in BASE]
    prototypes = np.concatenate([base_prototypes, means_of(NOVEL)])
    assert_allclose(logits_of(teach(NearestClassMean(**options))), unit(QUERIES) @ unit(prototypes).T, atol=1e-5)


def test_ncm_with_zero_shots_averages_all_images():
    expected = unit(QUERIES) @ unit(means_of(CLASSES)).T
    assert_allclose(logits_of(teach(NearestClassMean(shots=0))), expected, atol=1e-5)


@pytest.mark.parametrize(("options", "alpha"), [({}, 0.9), ({"alpha": 0.4}, 0.4)])
def test_teen_moves_novel_prototypes_towards_similar_base_prototypes(options, alpha):
    novel_prototypes = [teen_prototype(mean, means_of(BASE), alpha) for mean in means_of(NOVEL)]
    prototypes = np.concatenate([means_of(BASE), novel_prototypes])
    assert_allclose(logits_of(teach(Teen(**options))), unit(QUERIES) @ unit(prototypes).T, atol=1e-5)
