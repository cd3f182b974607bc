import collections
import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from builtin.references import covariance_of
from builtin.seeded_features import (
    BASE,
    CLASSES,
    QUERIES,
    draw_classes,
    generator_of,
    labels_of,
    logits_of,
    means_of,
    teach,
    unit,
)
from fscil_builtin.classifiers._pseudo_sessions import Hyperparameters
from fscil_builtin.classifiers._whitening import class_directions, complete_basis
from fscil_builtin.classifiers.whitened import Whitened
from fscil_plugins import fit, run
from helpers import Pixels, digit_images, write_digits
from internals import first_classifier

POWERS = (0.7, 1)
SHRINKAGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
BALANCES = (0, 0.25, 0.5, 0.75, 1, 1.25)


def posterior_means(means, counts, noise, signal, base_classes):
    """A fifth of the prior's variance lies along the base means, and the rest is shaped like the noise."""
    along_base = means[:base_classes].T @ means[:base_classes]
    prior = signal * (0.2 * along_base / along_base.trace() + 0.8 * noise / noise.trace())
    posteriors = []
    for mean, count in zip(means, counts, strict=True):
        posteriors.append(prior @ np.linalg.solve(prior + noise / count, mean))
    return np.array(posteriors)


def reference_logits(classes, base_classes, queries, *, power, shrinkage, balance, scales=1):
    """Follow the steps of docs/methods.md with dense matrices, on all sessions at once."""

    def embed(features):
        return unit(np.sign(features) * np.abs(features) ** power * scales)

    classes = [embed(features) for features in classes]
    counts = np.array([len(features) for features in classes])
    pooled = sum((len(features) - 1) * covariance_of(features) for features in classes) / (counts - 1).sum()
    isotropic = pooled.diagonal().mean() * np.eye(len(pooled))
    whitener = np.linalg.cholesky(np.linalg.inv((1 - shrinkage) * pooled + shrinkage * isotropic))
    noise = whitener.T @ (pooled + 0.02 * isotropic) @ whitener

    centre = means_of(classes[:base_classes]).mean(0)
    means = (means_of(classes) - centre) @ whitener
    true_squared_norms = np.square(means).sum(1) - noise.trace() / counts
    signal = max(true_squared_norms[:base_classes].mean(), 0.001 * noise.trace())

    directions = unit(posterior_means(means, counts, noise, signal, base_classes))
    cosines = unit((embed(queries) - centre) @ whitener) @ directions.T
    balances = np.where(np.arange(len(counts)) < base_classes, balance, np.minimum(balance, counts / 4))
    return cosines * (1 + noise.trace() / (counts * np.maximum(true_squared_norms, signal))) ** (balances / 2)


def draw_pseudo_session(classes, generator):
    """Return each class's training features and queries, and the number of classes that act as base classes."""
    base_classes = round(0.6 * len(classes))
    train = []
    queries = []
    for label in torch.randperm(len(classes), generator=generator).tolist():
        shuffled = classes[label][torch.randperm(len(classes[label]), generator=generator).numpy()]
        held_out, remaining = np.split(shuffled, [len(shuffled) // 3])
        queries.append(held_out)
        train.append(remaining if len(train) < base_classes else remaining[:5])
    return train, queries, base_classes


def pseudo_session_score(pseudo_session, **settings):
    """Return the accuracy plus half the harmonic mean of the base and novel accuracies."""
    train, queries, base_classes = pseudo_session
    labels = labels_of(queries)
    predictions = reference_logits(train, base_classes, np.concatenate(queries), **settings).argmax(1)
    accuracies = np.bincount(labels, predictions == labels) / np.bincount(labels)
    base = accuracies[:base_classes].mean()
    novel = accuracies[base_classes:].mean()
    return accuracies.mean() + base * novel / (base + novel)


def settings_of(head):
    return {name: tensor.double().numpy() for name, tensor in head.settings.items()}


def test_whitened_follows_its_formulas_with_the_defaults_for_a_small_base_session():
    expected = reference_logits(CLASSES, len(BASE), QUERIES, power=1, shrinkage=0.7, balance=0.25)
    assert_allclose(logits_of(teach(Whitened())), expected, atol=1e-4)


def test_whitened_follows_its_formulas_with_far_fewer_images_than_dimensions():
    classes = draw_classes([9] * 5 + [5, 1], dimensions=200)
    queries = np.concatenate(draw_classes([3] * 6, dimensions=200, seed=1))
    head = teach(Whitened(), [classes[:5], classes[5:]])
    assert_allclose(logits_of(head, queries), reference_logits(classes, 5, queries, **settings_of(head)), atol=1e-4)


@pytest.mark.parametrize("rank", [0, 2, 5])
def test_a_completed_basis_is_orthonormal_and_starts_with_the_span_of_its_columns(rank, generator):
    columns = torch.randn(12, rank, generator=generator) @ torch.randn(rank, 5, generator=generator)
    basis = complete_basis(columns)
    assert_allclose(basis.T @ basis, np.eye(12), atol=1e-5)
    assert_allclose(basis[:, 5:].T @ columns, 0, atol=1e-5)


def test_whitened_keeps_the_directions_of_a_removed_base_class_though_they_outnumber_its_images():
    head = teach(Whitened(), [draw_classes([40, 4, 4], dimensions=60)])
    before = head.whitener @ head.whitener.T
    head.remove_class(0)
    assert_allclose(head.whitener @ head.whitener.T, before, atol=1e-4 * float(before.max()))


def test_whitened_follows_its_formulas_with_the_settings_that_it_chose():
    # Heavy tails call for the power transform.
    classes = [features**5 for features in draw_classes([24] * 8 + [5, 2, 1])]
    head = teach(Whitened(), [classes[:8], classes[8:10], classes[10:]], parts=(6, 6))
    assert head.settings["power"] < 1
    assert_allclose(logits_of(head), reference_logits(classes, 8, QUERIES, **settings_of(head)), atol=1e-4)


def test_whitened_limits_the_balance_of_novel_classes_alone():
    classes = draw_classes([24] * 8 + [1, 1, 2, 5])
    head = Whitened()
    head.settings = Hyperparameters(scales=torch.ones(classes[0].shape[1]), balance=1.25).as_tensors()
    teach(head, [classes[:9], classes[9:]])
    assert_allclose(logits_of(head), reference_logits(classes, 9, QUERIES, **settings_of(head)), atol=1e-4)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_whitened_chooses_the_settings_that_score_best_on_six_pseudo_sessions(seed):
    classes = draw_classes([60, 45, 30, 60, 45, 30, 60, 45], seed=seed, spread=2)
    generator = generator_of(0)
    pseudo_sessions = [draw_pseudo_session(classes, generator) for _ in range(6)]

    def mean_score(**settings):
        return np.mean([pseudo_session_score(pseudo_session, **settings) for pseudo_session in pseudo_sessions])

    candidates = itertools.product(POWERS, SHRINKAGES, BALANCES)
    scores = [mean_score(power=power, shrinkage=shrinkage, balance=balance) for power, shrinkage, balance in candidates]
    # The margin lets rounding flip one prediction.
    assert mean_score(**settings_of(teach(Whitened(), [classes]))) > max(scores) - 0.004


def test_whitened_directions_are_gaussian_posteriors():
    random = np.random.default_rng(0)
    means = random.normal(size=(6, 9))
    noise = random.uniform(0.1, 1.1, size=9)
    counts = np.array([20, 20, 30, 30, 5, 1])
    signal = (np.square(means).sum(1) - noise.sum() / counts)[:4].mean()

    directions, _ = class_directions(torch.tensor(means), torch.tensor(counts), torch.tensor(noise), 4)
    assert_allclose(directions, unit(posterior_means(means, counts, np.diag(noise), signal, 4)), atol=1e-6)


def test_whitened_lets_no_class_take_every_image_on_noise():
    generator = torch.Generator().manual_seed(0)
    train = {str(label): torch.randn(30, 64, generator=generator) for label in range(20)}
    test = {str(label): torch.randn(30, 64, generator=generator) for label in range(20)}
    result = run("whitened", dataset=(train, test), base=12, ways=4)

    times_chosen = collections.Counter()
    for _, chosen, count in result["runs"][0]["confusion"]:
        times_chosen[chosen] += count
    assert max(times_chosen.values()) < times_chosen.total() / 3


@pytest.mark.parametrize("noise_comes_first", [False, True])
def test_whitened_weighs_an_informative_backbone_above_one_that_gives_noise(noise_comes_first):
    random = np.random.default_rng(0)
    classes = []
    for features in draw_classes([24] * 8):
        backbones = [unit(features), unit(random.normal(size=(24, 100))) * 2]
        classes.append(np.hstack(backbones[::-1] if noise_comes_first else backbones))

    parts = (100, 12) if noise_comes_first else (12, 100)
    first_scales, second_scales = teach(Whitened(), [classes], parts=parts).settings["scales"].split(parts)
    assert (first_scales == 1).all()
    if noise_comes_first:
        assert (second_scales > 1).all()
    else:
        assert (second_scales < 1).all()


def test_whitened_turns_down_a_useless_backbone_in_a_model():
    class Noise(Pixels):
        def encode(self, network, images):
            return (1e4 * network(images).cumsum(1)).sin()

    # On fewer digits, every weight would score perfectly.
    digits = {str(digit): digit_images(digit, 0, 24) for digit in range(10)}
    model = fit(digits, [Pixels, Noise, "whitened"], options={"Noise.weight": 2})
    scales = first_classifier(model).settings["scales"]
    assert scales[-1] < scales[0]


@pytest.mark.network
def test_whitened_fits_features_on_which_float32_fails_to_converge(tmp_path):
    """A ResNet leaves many dimensions at zero on such small images."""
    images = write_digits(tmp_path, {str(digit): digit for digit in range(8)}, 0, 20)
    model = fit(images, "resnet18,whitened", options={"resnet18.size": 32}, device="cpu")
    assert [answer.label for answer in model.predict(images / "0")].count("0") >= 18
