import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fscil_builtin import _attention
from fscil_builtin.aggregators.logit_sum import LogitSum
from fscil_builtin.aggregators.softmax_sum import SoftmaxSum
from fscil_builtin.aggregators.vote import Vote
from fscil_builtin.classifiers._whitening import class_directions
from fscil_plugins import fit, run
from helpers import Pixels, digit_features

FILES = {
    "cub-dinov2": "cub200",
    "cub-resnet18": "cub200",
    "flowers-dinov2": "flowers102",
    "flowers-resnet18": "flowers102",
}
BASE, NOVEL = digit_features(range(4)), digit_features([4, 5], stop=5)
QUERIES = torch.cat(list(digit_features(range(6), 40, 43).values()))


def benchmark(data, name, plugins):
    return run(plugins, dataset=data / f"features/{name}.safetensors", protocol=FILES[name], device="cpu")["runs"][0]


def grown(name, **options):
    """A classifier after two sessions, and its logits of the queries."""
    small = {label: rows[:12] for label, rows in BASE.items()}  # Too few to be worth calibrating.
    model = fit(small, name, options={f"{name}.{key}": value for key, value in options.items()}, device="cpu")
    model.add(NOVEL)
    engine = model._state.engine
    classes = [rows.double().numpy() for rows in (small | NOVEL).values()]
    return engine.classifiers[0][0].plugin, engine.logits(engine.encode(QUERIES))[0].numpy(), classes


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("head", ["proto", "np", "ncm", "teen"])
def test_closed_forms_match_the_reference(data, name, head):
    expected = json.loads((data / "features/reference.json").read_text())[f"{name}.safetensors"][head]
    found = benchmark(data, name, head)
    assert found["final"] == pytest.approx(expected["final"], abs=0.1)
    assert found["session_accuracy"] == pytest.approx(expected["session_accuracy"], abs=0.1)
    assert [session["accuracy"] for session in found["sessions"]] == pytest.approx(expected["accuracy"], abs=0.1)


def test_ln_favours_base_classes_ncm_novel_ones_and_together_they_beat_both(data):
    ln, ncm, both = (benchmark(data, "cub-dinov2", plugins)["final"] for plugins in ("ln", "ncm", "ln,ncm"))
    assert ln["base"] > ncm["base"]
    assert ncm["novel"] > ln["novel"]
    assert both["harmonic"] > max(ln["harmonic"], ncm["harmonic"])


@pytest.mark.parametrize(
    ("name", "last", "harmonic"), [("cub-dinov2", 79.5, 79), ("cub-resnet18", 49, 46), ("flowers-resnet18", 82.5, 80.5)]
)
def test_whitened_reaches_its_figures(data, name, last, harmonic):
    final = benchmark(data, name, "whitened")["final"]
    assert final["last"] >= last
    assert final["harmonic"] >= harmonic


def test_whitened_directions_are_gaussian_posteriors():
    random = torch.Generator().manual_seed(0)
    means, noise = torch.randn(6, 9, generator=random).double(), torch.rand(9, generator=random).double() + 0.1
    counts = torch.tensor([20, 20, 30, 30, 5, 1])
    signal = (means.square().sum(1) - noise.sum() / counts)[:4].mean()
    prior = signal * (0.8 * noise.diag() / noise.sum() + 0.2 * means[:4].T @ means[:4] / means[:4].square().sum())
    expected = torch.stack(
        [prior @ torch.linalg.solve(prior + noise.diag() / n, m) for m, n in zip(means, counts, strict=True)]
    )
    torch.testing.assert_close(class_directions(means, counts, noise, 4)[0], F.normalize(expected), atol=1e-6, rtol=0)


def test_whitened_lets_no_class_take_every_image_on_noise():
    random = torch.Generator().manual_seed(0)
    train, test = ({str(c): torch.randn(n, 64, generator=random) for c in range(20)} for n in (30, 30))
    confusion = run("whitened", dataset=(train, test), base=12, ways=4)["runs"][0]["confusion"]
    assert max(sum(n for _, chosen, n in confusion if chosen == label) for label in range(20)) < 600 / 3


def test_whitened_turns_down_a_useless_backbone(folder):
    class Noise(Pixels):
        def encode(self, network, images):
            return (1e4 * network(images).cumsum(1)).sin()

    scales = fit(folder, [Pixels, Noise, "whitened"])._state.engine.classifiers[0][0].plugin.settings["scales"]
    assert scales[-1] <= scales[0]


def test_shared_attention_equals_attention_run_once_a_query():
    random = torch.Generator().manual_seed(0)
    weights = {
        k: v + 0.2 * torch.randn(v.shape, generator=random) for k, v in _attention.initial_weights(16, random).items()
    }
    prototypes, queries = torch.randn(7, 16, generator=random), torch.randn(5, 16, generator=random)
    for query, found in zip(queries, _attention.attention_logits(weights, prototypes, queries), strict=True):
        x = torch.cat([prototypes, query[None]])
        mixed = torch.softmax(x @ weights["query"] @ (x @ weights["key"]).T / 4, 1) @ x @ weights["value"]
        y = F.layer_norm(x + mixed @ weights["output"] + weights["bias"], (16,), weights["gain"], weights["shift"])
        torch.testing.assert_close(found, 16 * F.cosine_similarity(y[-1:], y[:-1]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("calibrated", [False, True])
def test_fecam_is_a_mahalanobis_distance(calibrated):
    _, logits, classes = grown("fecam", calibrated=calibrated, shrinkage=10)
    means, covariances = (
        unit(np.array([rows.mean(0) for rows in classes])),
        np.array([np.cov(rows.T) for rows in classes]),
    )
    for label, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        if calibrated and label >= 4:
            weights = np.exp(16 * means[:4] @ mean) / np.exp(16 * means[:4] @ mean).sum()
            mean, covariance = (
                0.9 * mean + 0.1 * unit(weights @ means[:4]),
                covariance + np.tensordot(weights, covariances[:4], 1),
            )
        shrunk, gaps = covariance + 10 * np.eye(64), unit(QUERIES.numpy()) - unit(mean)
        inverse = np.linalg.inv(shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal())))
        np.testing.assert_allclose(logits[:, label], -np.einsum("ni,ij,nj->n", gaps, inverse, gaps), atol=1e-5)


def test_ranpac_equals_one_ridge_regression_on_all_sessions():
    plugin, logits, classes = grown("ranpac", width=1100)
    hidden, queries = (
        np.maximum(rows @ plugin.projection.double().numpy(), 0) for rows in (np.concatenate(classes), QUERIES.numpy())
    )
    targets = np.repeat(np.eye(6), list(map(len, classes)), 0)
    solved = np.linalg.solve(hidden.T @ hidden + float(plugin.ridge) * np.eye(1100), hidden.T @ targets)
    np.testing.assert_allclose(logits, queries @ solved, atol=0.02)


def test_calibrated_ranpac_learns_novel_classes_from_drawn_vectors():
    plugin, logits, _ = grown("ranpac", width=300, calibrated=True, samples=240)
    assert 15 < plugin.sums[4].sum() / plugin.sums[0].sum() < 25
    assert (logits.argmax(1) == np.repeat(range(6), 3)).mean() > 0.7


@pytest.mark.parametrize(
    ("update", "changed"), [("none", [0, 0, 0]), ("current", [0, 0, 1]), ("novel", [0, 1, 1]), ("all", [1, 1, 1])]
)
def test_sgd_updates_the_rows_that_it_is_told_to(update, changed):
    def weights(update):
        model = fit(digit_features(range(4), stop=9), "sgd", options={"sgd.update": update, "sgd.base_steps": 20})
        model.add(NOVEL)
        before = model._state.engine.classifiers[0][0].plugin.weights
        model.add(digit_features([6], stop=5))
        return before, model._state.engine.classifiers[0][0].plugin.weights

    (before, after), (_, untrained) = weights(update), weights("none")
    pairs = (before[:4], after[:4]), (before[4:], after[4:6]), (untrained[6:], after[6:])
    assert [int(not torch.equal(*pair)) for pair in pairs] == changed


def test_aggregators_on_a_case_where_they_disagree():
    shares = {"a": [0.9, 0.1, 1e-6], "b": [0.3, 0.3, 0.4], "c": [1e-6, 0.45, 0.55]}
    logits = {alias: torch.tensor([row]).log() for alias, row in shares.items()}
    assert [int(plugin().aggregate(logits).argmax()) for plugin in (SoftmaxSum, LogitSum, Vote)] == [0, 1, 2]
    assert SoftmaxSum().aggregate(logits).exp()[0].tolist() == pytest.approx([1.2, 0.85, 0.95], abs=1e-4)


def test_a_high_temperature_silences_a_classifier(features):
    def final(plugins, **options):
        return run(plugins, dataset=features, base=6, ways=2, options=options)["summary"]

    assert final("proto,ncm", **{"proto.temperature": 1e9}) == final("ncm") != final("proto,ncm")
