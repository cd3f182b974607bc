"""The tables that look into each method: its accuracy matrix, its accuracy per class, and its cost."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..sections import MethodRuns, Section
from .table import ResultTable, TableCell, figure_cells, rows_of

STAGES = ("train", "encode", "learn", "predict")
SIZES = ("peak_memory", "peak_gpu_memory", "state_bytes")

_HEADER_OF_SIZES = {"peak_memory": "memory (MB)", "peak_gpu_memory": "GPU (MB)", "state_bytes": "stored (MB)"}
_BYTES_PER_MB = 1e6


def _values_of(method: MethodRuns, key: str) -> list[Any]:
    """Return a key's value in each run. There are none if any run has none."""
    values = [run[key] for run in method.runs.values()]
    return values if all(values) else []


def mean_accuracy_matrix(method: MethodRuns) -> list[list[float]]:
    return [np.mean(rows, axis=0).tolist() for rows in zip(*_values_of(method, "accuracy_matrix"), strict=True)]


def mean_class_accuracy(method: MethodRuns) -> dict[str, float]:
    """Return each class's accuracy by its name, as a mean over the seeds that have the class."""
    accuracies: dict[str, list[float]] = {}
    for run, values in zip(method.runs.values(), _values_of(method, "class_accuracy"), strict=False):
        for name, value in zip(run["class_names"], values, strict=True):
            accuracies.setdefault(name, []).append(value)
    return {name: statistics.fmean(values) for name, values in accuracies.items()}


def cost_of(method: MethodRuns) -> dict[str, float | None]:
    """Return each stage's mean seconds over the runs that did all its work, and the largest of each size."""
    costs = _values_of(method, "cost")
    if not costs:
        return {}
    summary: dict[str, float | None] = {}
    for stage in STAGES:
        seconds = [cost["seconds"][stage] for cost in costs if stage not in cost["cached"]]
        summary[stage] = statistics.fmean(seconds) if seconds else None
    for size in SIZES:
        summary[size] = max((cost[size] for cost in costs if cost[size] is not None), default=None)
    return summary


def matrix_table(method: MethodRuns) -> ResultTable | None:
    matrix = mean_accuracy_matrix(method)
    if not matrix:
        return None
    blank = [TableCell("")]
    return ResultTable(
        title=f"Accuracy matrix of {method.name}",
        caption="After each row's session, the accuracy on the classes of each column's session.",
        header=["after session", *map(str, range(len(matrix)))],
        rows=[(str(index), figure_cells(row) + blank * (len(matrix) - len(row))) for index, row in enumerate(matrix)],
    )


def classes_table(methods: Sequence[MethodRuns]) -> ResultTable | None:
    by_method = [mean_class_accuracy(method) for method in methods]
    classes = list(dict.fromkeys(name for accuracies in by_method for name in accuracies))
    if not classes:
        return None
    return ResultTable(
        title="Accuracy per class",
        caption="Percent, after the last session.",
        header=["class", *(method.name for method in methods)],
        rows=rows_of(classes, [figure_cells([accuracies.get(name) for name in classes]) for accuracies in by_method]),
    )


def costs_table(section: Section) -> ResultTable | None:
    costs = {method.name: cost for method in section.methods.values() if (cost := cost_of(method))}
    if not costs:
        return None
    sizes = [size for size in SIZES if any(cost[size] is not None for cost in costs.values())]
    return ResultTable(
        title="Cost",
        caption=(
            f"{section.title}. Seconds per run, the process's peak memory, and the size of the learned state. A stage "
            "is cached if it reused work, also that of another row."
        ),
        header=["method", *(f"{stage} (s)" for stage in STAGES), *(_HEADER_OF_SIZES[size] for size in sizes)],
        rows=[(name, _cost_cells(cost, sizes)) for name, cost in costs.items()],
    )


def _cost_cells(cost: Mapping[str, Any], sizes: Sequence[str]) -> list[TableCell]:
    texts = ["cached" if cost[stage] is None else f"{cost[stage]:.2f}" for stage in STAGES]
    for size in sizes:
        decimals = 3 if size == "state_bytes" else 0
        texts.append("-" if cost[size] is None else f"{cost[size] / _BYTES_PER_MB:.{decimals}f}")
    return [TableCell(text) for text in texts]
