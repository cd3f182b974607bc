"""Probabilities mean what they say, and rejection keeps its rate."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fscil_plugins import FscilError, fit


def test_probabilities_are_calibrated_and_rejection_keeps_its_rate(data):
    tensors = load_file(file := data / "features/cub-dinov2.safetensors")
    features, labels = (tensors[f"train.{key}"] for key in ("features", "labels"))
    model = fit((features[labels < 100], labels[labels < 100]))
    answers, truth = model.predict(tensors["test.features"], top=1, reject=0.05), tensors["test.labels"].numpy()
    rejected, confidence = np.array([(a.label is None, a.top[0][1]) for a in answers]).T
    correct = np.array([int(a.top[0][0]) for a in answers]) == truth
    assert confidence[truth < 100].mean() == pytest.approx(correct[truth < 100].mean(), abs=0.06)
    assert 0.02 < rejected[truth < 100].mean() < 0.08
    assert rejected[truth >= 100].mean() > 0.3
    for rate in (5, 1e-5):
        with pytest.raises(FscilError, match="rate"):
            model.predict(features[:1], reject=rate)
    assert len(fit(file, "np").classes) == 200


def clusters(classes, images_per_class, seed):
    """Features around a fixed centre for each class, and their labels. They overlap enough for some mistakes."""
    centres = torch.randn(60, 32, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor(classes).repeat_interleave(images_per_class)
    noise = torch.randn(len(labels), 32, generator=torch.Generator().manual_seed(seed))
    return centres[labels] + 1.2 * noise, labels


@pytest.fixture(scope="module")
def grown():
    """A model of 30 base classes, and of 15 that were added with five shots."""
    model = fit(clusters(range(30), 60, seed=1), "np")
    model.add(clusters(range(30, 45), 5, seed=2))
    return model


def share_rejected(model, classes, rate):
    features, _ = clusters(classes, 200, seed=3)
    return np.mean([answer.label is None for answer in model.predict(features, top=1, reject=rate)])


def share_rejected_by_few_shot_classes(model):
    """A few-shot image that goes to a base class is wrong anyway, and meets that class's stricter threshold."""
    answers = model.predict(clusters(range(30, 45), 200, seed=3)[0], top=1, reject=0.1)
    return np.mean([answer.label is None for answer in answers if int(answer.top[0][0]) >= 30])


def test_the_mean_probability_is_the_accuracy(grown):
    features, labels = clusters(range(45), 100, seed=3)
    answers = grown.predict(features, top=1)
    accuracy = np.mean([int(answer.label) == label for answer, label in zip(answers, labels, strict=True)])
    assert 0.7 < accuracy < 0.97
    assert np.mean([answer.top[0][1] for answer in answers]) == pytest.approx(accuracy, abs=0.03)


def test_base_classes_and_few_shot_classes_are_both_rejected_at_the_rate(grown):
    """Images lie further from the centroid of five shots, so that one threshold for all would reject far more."""
    assert share_rejected(grown, range(30), 0.1) == pytest.approx(0.1, abs=0.04)
    assert share_rejected(grown, range(45), 0.1) == pytest.approx(0.1, abs=0.04)
    assert share_rejected_by_few_shot_classes(grown) == pytest.approx(0.1, abs=0.05)


def test_most_images_of_unseen_classes_are_rejected(grown):
    assert share_rejected(grown, range(45, 60), 0.1) > 0.6


@pytest.mark.slow
def test_an_added_class_keeps_its_threshold_when_base_classes_are_removed():
    model = fit(clusters(range(30), 60, seed=1), "np")
    model.add(clusters(range(30, 45), 5, seed=2))
    for label in range(15):  # The added classes move to labels that base classes had.
        model.remove(str(label))
    assert share_rejected_by_few_shot_classes(model) == pytest.approx(0.1, abs=0.05)
