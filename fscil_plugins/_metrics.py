"""The metrics of both papers, in percent. Accuracies count images."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

FINAL = ("last", "average", "drop", "base", "novel", "harmonic", "inc_avg", "imb", "session_avg")


def _percent(correct: np.ndarray) -> float:
    return 100 * int(correct.sum()) / len(correct)


def harmonic(base: float, novel: float) -> float:
    return 2 * base * novel / (base + novel) if base + novel else 0.0


def session_metrics(
    labels: np.ndarray, predicted: np.ndarray, among_novel: np.ndarray, sizes: Sequence[int]
) -> dict[str, Any]:
    """One session's row. `sizes` counts the classes of each session so far, and `among_novel` is the prediction
    when only novel classes may be chosen."""
    correct, is_novel = predicted == labels, labels >= sizes[0]
    base = _percent(correct[~is_novel])
    row = {"session": len(sizes) - 1, "classes": sum(sizes), "accuracy": _percent(correct), "base": base}
    if len(sizes) == 1:
        return row | {"novel": None, "harmonic": None, "weighted": base, "novel_only": None}
    novel = _percent(correct[is_novel])
    return row | {
        "novel": novel,
        "harmonic": harmonic(base, novel),
        "weighted": (base * sizes[0] + novel * sum(sizes[1:])) / sum(sizes),
        "novel_only": _percent((among_novel == labels)[is_novel]),
    }


def session_accuracy(labels: np.ndarray, predicted: np.ndarray, sizes: Sequence[int]) -> list[float]:
    """The accuracy on each session's own classes."""
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [_percent((predicted == labels)[(start <= labels) & (labels < stop)]) for start, stop in bounds]


def final_metrics(sessions: Sequence[Mapping[str, Any]], by_session: Sequence[float]) -> dict[str, float]:
    first, last, incremental = sessions[0], sessions[-1], statistics.fmean(by_session[1:])
    return {
        "last": last["accuracy"],
        "average": statistics.fmean(session["accuracy"] for session in sessions),
        "drop": first["accuracy"] - last["accuracy"],
        **{key: last[key] for key in ("base", "novel", "harmonic")},
        "inc_avg": incremental,
        "imb": by_session[0] - incremental,
        "session_avg": statistics.fmean(by_session),
    }


def interval(values: Sequence[float]) -> dict[str, Any]:
    """The mean with its 95% interval by Student's t. One value has no interval, and equal values an empty one."""
    if len(set(values)) == 1:
        bound = values[0] if len(values) > 1 else None
        return {"mean": values[0], "low": bound, "high": bound}
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    half = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / len(values) ** 0.5
    return {"mean": mean, "low": mean - half, "high": mean + half}


def summarise(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    return {key: interval([run["final"][key] for run in runs]) for key in FINAL}
