import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins._results import metrics


def metrics_of(labels, predicted, sizes, among_novel=None):
    return metrics.session_metrics(*map(np.array, (labels, predicted, among_novel or predicted)), sizes)


def test_novel_counts_base_classes_as_rivals_and_novel_only_does_not():
    row = metrics_of([0, 1, 2], [0, 0, 0], [1, 2], among_novel=[1, 1, 2])
    assert (row["novel"], row["novel_only"]) == (0, 100)


def test_harmonic_mean_is_of_base_and_all_novel_classes():
    labels, predicted = [0] * 5 + [1] * 5 + [2] * 5, [0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 2, 0, 0, 0, 0]
    row = metrics_of(labels, predicted, [1, 1, 1])
    assert row["harmonic"] == pytest.approx(53.33, abs=0.005)
    assert metrics_of([0], [0], [1])["harmonic"] is None
    assert metrics_of([0, 1], [1, 0], [1, 1])["harmonic"] == 0
    by_session = metrics.session_accuracy(np.array(labels), np.array(predicted), [1, 1, 1])
    final = metrics.final_metrics(
        [{"accuracy": 90, "classes": 1}, {"accuracy": 70, "classes": 2}, row], [[90], [85, 55], by_session]
    )
    assert by_session == [80, 60, 20]
    expected = {"inc_avg": 40, "imb": 40, "session_avg": 160 / 3, "drop": 90 - 160 / 3, "average": 640 / 9}
    assert {key: final[key] for key in expected} == pytest.approx(expected)


def test_accuracy_counts_images_and_weighted_counts_classes():
    assert metrics_of([0] * 101, [0] * 100 + [1], [2])["accuracy"] == pytest.approx(99.01, abs=0.005)
    row = metrics_of([0] * 9 + [1], [0] * 10, [1, 1])
    assert (row["accuracy"], row["weighted"]) == (90, 50)


def test_intervals_follow_students_t():
    assert metrics.interval([1, 2, 3]) == pytest.approx({"mean": 2, "low": -0.48414, "high": 4.48414}, abs=1e-5)
    assert metrics.interval([7]) == {"mean": 7, "low": None, "high": None}
    assert metrics.interval([0.1] * 3) == {"mean": 0.1, "low": 0.1, "high": 0.1}


@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.randoms(use_true_random=False))
def test_metrics_are_ordered_and_ignore_the_order_of_images(sizes, random):
    pairs = [(label, random.randrange(sum(sizes))) for label in range(sum(sizes)) for _ in range(random.randint(1, 3))]
    row = metrics_of(*zip(*pairs, strict=True), sizes)
    low, high = sorted((row["base"], row["novel"]))
    assert all(low - 1e-9 <= row[key] <= high + 1e-9 for key in ("accuracy", "weighted", "harmonic"))
    assert metrics_of(*zip(*random.sample(pairs, len(pairs)), strict=True), sizes) == row


@pytest.mark.parametrize(("metric", "best_first"), [("last", [90, 10, 0]), ("drop", [-5, 1, 30]), ("imb", [1, -5, 30])])
def test_a_high_accuracy_a_low_drop_and_an_imbalance_near_zero_rank_first(metric, best_first):
    best, middle, worst = (metrics.badness(metrics.FINAL_METRICS[metric], value) for value in best_first)
    assert best < middle < worst


def test_forgetting_is_from_each_sessions_best_accuracy_before_the_last():
    matrix = [[80], [90, 50], [70, 40, 60], [60, 55, 30, 99]]
    assert metrics.forgetting(matrix) == pytest.approx(((90 - 60) + (50 - 55) + (60 - 30)) / 3)


def test_gacc_is_the_mean_over_the_base_sessions_weights():
    """Four base classes and two ways give the weights 0, 1 and 2."""
    at_weights = [(0 + 30) / 2, (90 + (80 + 30) / 2) / 2, (90 + (2 * 80 + 30) / 3) / 2]
    expected = (at_weights[0] / 2 + at_weights[1] + at_weights[2] / 2) / 2
    assert metrics.generalised_accuracy([{"classes": 4}, {"classes": 6}], [[90], [80, 30]]) == pytest.approx(expected)
