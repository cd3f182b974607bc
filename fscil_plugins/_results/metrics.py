"""The metrics of a run, in percent. Every accuracy counts images, so that large classes weigh more."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

HIGHER = "higher"
LOWER = "lower"
_NEARER_ZERO = "nearer zero"

# The figures that describe a whole run, each with which values are better. `final_metrics` computes them, and reports
# show them in this order.
FINAL_METRICS = {
    "last": HIGHER,
    "average": HIGHER,
    "drop": LOWER,
    "base": HIGHER,
    "novel": HIGHER,
    "harmonic": HIGHER,
    "inc_avg": HIGHER,
    "imb": _NEARER_ZERO,
    "session_avg": HIGHER,
    "forgetting": LOWER,
    "gacc": HIGHER,
}

# The figures that `session_metrics` computes.
SESSION_METRICS = ("accuracy", "base", "novel", "harmonic", "weighted", "novel_only")

UPPER_QUANTILE = 0.975  # Of a two-sided 95% interval.


def directions_of(*configs: Mapping[str, Any]) -> dict[str, str]:
    """Return the final figures of some results' configs, each with which values are better. Plugins' come last."""
    directions = dict(FINAL_METRICS)
    for config in configs:
        directions |= config["metrics"]
    return directions


def session_metrics(
    labels: np.ndarray, predicted: np.ndarray, among_novel: np.ndarray, sizes: Sequence[int]
) -> dict[str, Any]:
    """Return the metrics after one session.

    Args:
        labels: the true labels of the test images of all classes so far.
        predicted: their predicted labels.
        among_novel: their predicted labels when only novel classes may be chosen.
        sizes: the number of classes in each session so far.
    """
    base_classes = sizes[0]
    novel_classes = sum(sizes[1:])
    is_correct = predicted == labels
    is_novel = labels >= base_classes
    base = _percent(is_correct[~is_novel])
    row = {"session": len(sizes) - 1, "classes": sum(sizes), "accuracy": _percent(is_correct), "base": base}
    if novel_classes == 0:
        return row | {"novel": None, "harmonic": None, "weighted": base, "novel_only": None}
    novel = _percent(is_correct[is_novel])
    return row | {
        "novel": novel,
        "harmonic": harmonic(base, novel),
        "weighted": (base * base_classes + novel * novel_classes) / sum(sizes),
        "novel_only": _percent(among_novel[is_novel] == labels[is_novel]),
    }


def session_accuracy(labels: np.ndarray, predicted: np.ndarray, sizes: Sequence[int]) -> list[float]:
    """Return for each session the accuracy on the images of that session's own classes."""
    is_correct = predicted == labels
    accuracies = []
    for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        in_session = (start <= labels) & (labels < stop)
        accuracies.append(_percent(is_correct[in_session]))
    return accuracies


def class_accuracy(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Return the accuracy on each class's images, in the order of the labels."""
    correct = np.bincount(labels, weights=predicted == labels)
    return (100 * correct / np.bincount(labels)).tolist()


def forgetting(matrix: Sequence[Sequence[float]]) -> float:
    """Return the mean, over all sessions but the last, of a session's best earlier accuracy minus its last."""
    *earlier_rows, last_row = matrix
    losses = []
    for session in range(len(earlier_rows)):
        best = max(row[session] for row in earlier_rows[session:])
        losses.append(best - last_row[session])
    return statistics.fmean(losses)


def generalised_accuracy(sessions: Sequence[Mapping[str, Any]], matrix: Sequence[Sequence[float]]) -> float:
    """Return the gAcc of Tang et al., 2024, as their code computes it.

    After each session, the accuracies on each session's classes are averaged, and the base session's has a weight. That
    weight goes in whole steps from 0 to the base classes' number over the ways, and the trapezoid rule takes the mean.
    """
    base_classes = sessions[0]["classes"]
    weights = np.arange(1 + max(1, base_classes // (sessions[1]["classes"] - base_classes)))
    # Without any weight, the base session scores 0.
    by_session = [(weights * base + sum(novel)) / np.maximum(1, weights + len(novel)) for base, *novel in matrix]
    return float(np.trapezoid(np.mean(by_session, axis=0)) / weights[-1])


def final_metrics(sessions: Sequence[Mapping[str, Any]], matrix: Sequence[Sequence[float]]) -> dict[str, float]:
    """Return `FINAL_METRICS`, from the `session_metrics` and the `session_accuracy` after each session."""
    by_session = matrix[-1]
    first = sessions[0]
    last = sessions[-1]
    incremental_average = statistics.fmean(by_session[1:])
    return {
        "last": last["accuracy"],
        "average": statistics.fmean(session["accuracy"] for session in sessions),
        "drop": first["accuracy"] - last["accuracy"],
        "base": last["base"],
        "novel": last["novel"],
        "harmonic": last["harmonic"],
        "inc_avg": incremental_average,
        "imb": by_session[0] - incremental_average,
        "session_avg": statistics.fmean(by_session),
        "forgetting": forgetting(matrix),
        "gacc": generalised_accuracy(sessions, matrix),
    }


def badness(direction: str, value: float) -> float:
    """Return a number that is lower the better a value is, for a figure of this direction."""
    if direction == LOWER:
        return value
    if direction == _NEARER_ZERO:
        return abs(value)
    return -value


def harmonic(base: float, novel: float) -> float:
    if base + novel == 0:
        return 0.0
    return 2 * base * novel / (base + novel)


def interval(values: Sequence[float]) -> dict[str, Any]:
    """Return the mean and its 95% interval by Student's t. One value has no interval, and equal values an empty one."""
    if len(values) == 1:
        return {"mean": values[0], "low": None, "high": None}
    if len(set(values)) == 1:
        return {"mean": values[0], "low": values[0], "high": values[0]}
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    quantile = float(stdtrit(len(values) - 1, UPPER_QUANTILE))
    half_width = quantile * statistics.stdev(values) / len(values) ** 0.5
    return {"mean": mean, "low": mean - half_width, "high": mean + half_width}


def interval_over(runs: Sequence[Mapping[str, Any]], values: Sequence[float]) -> dict[str, Any]:
    """Return the interval of one value per run. Equal values have none if their random draws could never differ."""
    if len(set(values)) == 1 and all(run["forced_shots"] for run in runs):
        return interval(values[:1])
    return interval(values)


def summarise(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the interval of each final metric over the runs of several seeds."""
    return {metric: interval_over(runs, [run["final"][metric] for run in runs]) for metric in runs[0]["final"]}


def _percent(is_correct: np.ndarray) -> float:
    return 100 * int(is_correct.sum()) / len(is_correct)
