import numpy as np
import pytest
from numpy.testing import assert_allclose

from builtin.references import calibrated_covariance, covariance_of, teen_prototype
from builtin.seeded_features import (
    BASE,
    DIMENSIONS,
    NOVEL,
    QUERIES,
    SESSIONS,
    draw_classes,
    logits_of,
    means_of,
    teach,
    unit,
)
from fscil_builtin.classifiers import _mahalanobis
from fscil_builtin.classifiers.fecam import FeCam


def mahalanobis_logits(means, covariances, shrinkage):
    columns = []
    for mean, covariance in zip(means, covariances, strict=True):
        shrunk = covariance + shrinkage * np.eye(DIMENSIONS)
        correlation = shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal()))
        gaps = unit(QUERIES) - unit(mean)
        columns.append(-np.einsum("ni,ij,nj->n", gaps, np.linalg.inv(correlation), gaps))
    return np.stack(columns, 1)


@pytest.mark.parametrize("removed", [0, 10])
def test_fecam_is_a_mahalanobis_distance_under_each_correlation_matrix(removed, monkeypatch):
    monkeypatch.setattr(_mahalanobis, "_COLUMNS_PER_BLOCK", 5)
    classes = draw_classes([15] * 10 + [5, 1, 3])  # Prediction takes these classes in more than one chunk.
    head = teach(FeCam(shrinkage=0.5), [classes[:10], classes[10:]])
    assert len(head.whiteners) == 10  # A novel class needs no matrix.
    head.remove_class(removed)
    del classes[removed]

    covariances = [covariance_of(features) for features in classes]
    assert_allclose(logits_of(head), mahalanobis_logits(means_of(classes), covariances, 0.5), rtol=1e-4)


@pytest.mark.parametrize("shrinkage", [0.05, 100])
def test_fecam_on_few_images_has_the_same_distances_without_a_matrix_per_class(shrinkage):
    classes = draw_classes([5, 4, 1] * 3 + [2, 30])  # The last class has more images than there are dimensions.
    head = teach(FeCam(shrinkage=shrinkage), [classes[:9], classes[9:]])
    head.remove_class(1)
    del classes[1]

    covariances = [covariance_of(features) for features in classes]
    assert_allclose(logits_of(head), mahalanobis_logits(means_of(classes), covariances, shrinkage), rtol=1e-4)
    assert head.whiteners is None


def test_calibrated_fecam_borrows_means_and_covariances_from_similar_base_classes():
    means = list(means_of(BASE))
    covariances = [covariance_of(features) for features in BASE]
    for features in NOVEL:
        means.append(teen_prototype(features.mean(0), means_of(BASE), alpha=0.7))
        covariances.append(calibrated_covariance(features, BASE, beta=0.6))

    head = teach(FeCam(calibrated=True, shrinkage=0.5, alpha=0.7, beta=0.6))
    assert_allclose(logits_of(head), mahalanobis_logits(means, covariances, 0.5), rtol=1e-4)


@pytest.mark.parametrize("calibrated", [False, True])
def test_fecam_does_not_depend_on_the_scale_of_the_features(calibrated):
    logits = [
        logits_of(teach(FeCam(calibrated=calibrated), [[scale * rows for rows in classes] for classes in SESSIONS]))
        for scale in (0.01, 100)
    ]
    assert_allclose(*logits, atol=1e-4)
