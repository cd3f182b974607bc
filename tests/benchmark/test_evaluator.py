"""A run's figures equal those that plain NumPy computes from the same data."""

import collections

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fscil_plugins import run
from fscil_plugins._benchmark import sessions
from helpers import Nearest, read_csv

BASE, WAYS, SHOTS = 4, 3, 2


class ShowsItsMeans(Nearest):
    def class_weights(self):
        return self.means


@pytest.fixture(params=[4096, 7], ids=["queries at once", "queries in chunks"])
def result(request, features, monkeypatch):
    monkeypatch.setattr(sessions, "_QUERIES_AT_ONCE", request.param)
    return run([ShowsItsMeans], dataset=features, base=BASE, ways=WAYS, shots=SHOTS)["runs"][0]


@pytest.fixture(scope="module")
def expected(features):
    """The class means, the test labels, and the logits of every test image for all ten classes."""
    tensors = load_file(features)
    means = []
    for label in range(10):
        rows = tensors["train.features"][tensors["train.labels"] == label]
        means.append(rows.mean(0) if label < BASE else rows[:SHOTS].mean(0))
    means = torch.stack(means).double()
    logits = -torch.cdist(tensors["test.features"].double(), means).square()
    return means.numpy(), tensors["test.labels"].numpy(), logits.numpy()


def test_each_session_is_scored_on_all_classes_so_far(result, expected):
    _, labels, logits = expected
    for session, classes in zip(result["sessions"][1:], (7, 10), strict=True):
        is_right = logits[:, :classes].argmax(1) == labels
        is_right_among_novel = BASE + logits[:, BASE:classes].argmax(1) == labels
        is_novel = (labels >= BASE) & (labels < classes)
        assert session["classes"] == classes
        assert session["accuracy"] == pytest.approx(100 * is_right[labels < classes].mean())
        assert session["base"] == pytest.approx(100 * is_right[labels < BASE].mean())
        assert session["novel"] == pytest.approx(100 * is_right[is_novel].mean())
        assert session["novel_only"] == pytest.approx(100 * is_right_among_novel[is_novel].mean())
    assert result["sessions"][-1]["novel_only"] > result["sessions"][-1]["novel"]


def test_the_confusion_counts_pairs_of_a_true_and_a_predicted_class(result, expected):
    _, labels, logits = expected
    counts = collections.Counter(zip(labels.tolist(), logits.argmax(1).tolist(), strict=True))
    assert {(label, predicted): count for label, predicted, count in result["confusion"]} == counts


def test_the_diagnostics_have_mean_logits_and_the_norms_of_the_weights(result, expected):
    means, labels, logits = expected
    last = result["diagnostics"]["ShowsItsMeans"][-1]
    mean_logits = [logits[labels == label].mean(0) for label in result["watched_classes"]]
    np.testing.assert_allclose(last["mean_logits"], mean_logits, rtol=1e-4)
    np.testing.assert_allclose(last["weight_norms"], np.linalg.norm(means, axis=1), rtol=1e-4)


def test_the_predictions_file_has_each_test_item_with_its_class_and_answer(features, expected, tmp_path, no_figures):
    _, labels, logits = expected
    run([Nearest], dataset=features, base=BASE, ways=WAYS, shots=SHOTS, out=tmp_path)
    found = [(row["item"], int(row["class"]), int(row["predicted"])) for row in read_csv(tmp_path / "predictions.csv")]
    assert found == [(f"test/{row}", labels[row], logits[row].argmax()) for row in range(len(labels))]
