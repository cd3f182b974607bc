import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from builtin.references import calibrated_covariance, teen_weights
from builtin.seeded_features import (
    BASE,
    DIMENSIONS,
    NOVEL,
    QUERIES,
    draw_classes,
    generator_of,
    labels_of,
    logits_of,
    means_of,
    teach,
    unit,
)
from fscil_builtin.classifiers import _ridge
from fscil_builtin.classifiers.ranpac import RanPac
from fscil_plugins import fit
from helpers import digit_features
from internals import first_classifier, logits


def draw_projection(generator, width):
    return torch.randn(DIMENSIONS, width, generator=generator).double().numpy()


def project(features, projection):
    return np.maximum(features @ projection, 0)


def one_hot_labels(classes):
    return np.eye(len(classes))[labels_of(classes)]


def ridge_regression(inputs, targets, ridge):
    return np.linalg.solve(inputs.T @ inputs + ridge * np.eye(inputs.shape[1]), inputs.T @ targets)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("shots", "factorisations"), [([5, 5, 1, 5], 1), ([5, 60, 60, 5], 2), ([200, 5, 200, 200], 4)], ids=str
)
def test_ranpac_equals_one_ridge_regression_and_factorises_only_after_many_rows(shots, factorisations, monkeypatch):
    factorise, factorised = _ridge.factorise, []
    monkeypatch.setattr(_ridge, "factorise", lambda *arguments: factorised.append(1) or factorise(*arguments))
    width = 1100  # That is more than one block of columns.
    classes = draw_classes([25] * 4 + shots)
    head = teach(RanPac(width=width), [classes[:4], *([one] for one in classes[4:])])
    assert len(factorised) == factorisations

    projection = draw_projection(generator_of(0), width)
    hidden = project(np.concatenate(classes), projection)
    weights = ridge_regression(hidden, one_hot_labels(classes), float(head.ridge))
    assert_allclose(logits_of(head), project(QUERIES, projection) @ weights, atol=2e-3)


@pytest.mark.parametrize("spread", [1, 4])
def test_ranpac_chooses_the_ridge_with_the_least_error_on_a_held_out_fifth(spread):
    classes = draw_classes([25] * 4, spread=spread)
    generator = generator_of(0)
    projection = draw_projection(generator, 80)
    order = torch.randperm(100, generator=generator).numpy()
    hidden = project(np.concatenate(classes), projection)[order]
    targets = one_hot_labels(classes)[order]

    def held_out_error(ridge):
        weights = ridge_regression(hidden[:80], targets[:80], ridge)
        return np.square(hidden[80:] @ weights - targets[80:]).sum()

    best_ridge = min(np.logspace(-8, 8, 17), key=held_out_error)
    assert float(teach(RanPac(width=80), [classes]).ridge) == pytest.approx(best_ridge)


@pytest.mark.parametrize(("width", "factorises"), [(40, True), (200, False)])
def test_ranpac_learns_shots_that_drown_its_ridge_in_rounding(width, factorises):
    base_ridge = teach(RanPac(width=width), [BASE]).ridge
    huge_shots = 1e5 * NOVEL[0]
    head = teach(RanPac(width=width), [BASE, [huge_shots]])
    assert (head.ridge > base_ridge) == factorises
    assert_allclose(logits_of(head, huge_shots)[:, -1], 1, atol=0.1)


def test_calibrated_ranpac_accumulates_draws_from_a_calibrated_gaussian_in_place_of_the_shots():
    samples = 50_000
    shots = NOVEL[0]
    borrowed_mean = teen_weights(shots.mean(0), means_of(BASE)) @ means_of(BASE)
    mean = 0.6 * shots.mean(0) + 0.4 * borrowed_mean
    covariance = calibrated_covariance(shots, BASE, beta=3)
    drawn = np.random.default_rng(0).multivariate_normal(mean, covariance, samples)
    projection = draw_projection(generator_of(0), 30)
    hidden = project(np.concatenate([*BASE, drawn]), projection)

    head = teach(RanPac(width=30, calibrated=True, alpha=0.6, beta=3, samples=samples), [BASE, [shots]])
    assert relative_error(head.sums.numpy(), one_hot_labels([*BASE, drawn]).T @ hidden) < 0.02
    assert relative_error((head.factor.T @ head.factor).numpy(), hidden.T @ hidden) < 0.03


def test_calibrated_ranpac_scores_by_cosine():
    head = teach(RanPac(width=30, calibrated=True, samples=20))
    hidden = project(QUERIES, draw_projection(generator_of(0), 30))
    assert_allclose(logits_of(head), unit(hidden) @ unit(head.class_weights().numpy()).T, atol=1e-5)


def test_calibrated_ranpac_learns_novel_digits_from_drawn_vectors():
    options = {"ranpac.width": 300, "ranpac.calibrated": True, "ranpac.samples": 240}
    model = fit(digit_features(range(4), stop=12), "ranpac", options=options, device="cpu")
    model.add(digit_features([4, 5], stop=5))

    sums = first_classifier(model).sums
    assert 15 < sums[4].sum() / sums[0].sum() < 25  # 240 drawn vectors stand against 12 images.
    queries = torch.cat(list(digit_features(range(6), 40, 43).values()))
    is_right = logits(model, queries).argmax(1) == torch.arange(6).repeat_interleave(3)
    assert is_right.float().mean() > 0.7
