"""The tables that look into each method: its accuracy matrix, its accuracy per class, and its cost."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..collect import Report
from ..sections import MethodRuns
from .comparisons import protocols_of
from .table import ResultTable, Row, TableCell, figure_cells, plain_headings

STAGES = ("train", "encode", "learn", "predict")

# Each size, with its heading, its unit and its decimals.
SIZES = {
    "peak_memory": ("memory (MB)", 1e6, 0),
    "peak_gpu_memory": ("GPU (MB)", 1e6, 0),
    "state_bytes": ("stored (MB)", 1e6, 3),
    "parameters": ("parameters (M)", 1e6, 2),
    "trained_parameters": ("trained (M)", 1e6, 2),
    "flops": ("GFLOPs", 1e9, 2),
}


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
        key="matrix",
        title=f"Accuracy matrix of {method.name}",
        caption=f"After each row's session, the {_noun_for(method)} on the classes of each column's session.",
        corner="after session",
        headings=plain_headings(range(len(matrix))),
        rows=[
            Row(str(index), figure_cells(row) + blank * (len(matrix) - len(row))) for index, row in enumerate(matrix)
        ],
    )


def _noun_for(method: MethodRuns) -> str:
    return "validation accuracy" if method.config["validate"] else "accuracy"


def classes_table(methods: Sequence[MethodRuns]) -> ResultTable | None:
    by_method = [mean_class_accuracy(method) for method in methods]
    classes = list(dict.fromkeys(name for accuracies in by_method for name in accuracies))
    if not classes:
        return None
    return ResultTable(
        key="classes",
        title="Accuracy per class",
        caption=f"The {_noun_for(methods[0])} in percent, after the last session.",
        corner="class",
        headings=plain_headings([method.name for method in methods]),
        rows=[Row(name, figure_cells([accuracies.get(name) for accuracies in by_method])) for name in classes],
    )


def costs_table(report: Report) -> ResultTable:
    """The table has no rows if the results are too old to have costs."""
    methods = [(section, method) for section in report.sections for method in section.methods.values()]
    costs = [(section, method, cost) for section, method in methods if (cost := cost_of(method))]
    sizes = [size for size in SIZES if any(cost[size] is not None for *_, cost in costs)]
    caption = (
        f"{protocols_of(report.sections)} Seconds per run, the process's peak memory, and the size of the learned "
        "state. A stage is cached if it reused work, also that of another row."
    )
    if "parameters" in sizes:
        caption += " Parameters and FLOPs are the networks', for one image. A multiplication and an addition are two."
    return ResultTable(
        key="costs",
        title="Cost",
        caption=caption,
        headings=plain_headings([*(f"{stage} (s)" for stage in STAGES), *(SIZES[size][0] for size in sizes)]),
        rows=[
            Row(method.name, _cost_cells(cost, sizes), label=method.label, group=report.group_of(section))
            for section, method, cost in costs
        ],
    )


def _cost_cells(cost: Mapping[str, Any], sizes: Sequence[str]) -> list[TableCell]:
    texts = ["cached" if cost[stage] is None else f"{cost[stage]:.2f}" for stage in STAGES]
    for size in sizes:
        _, unit, decimals = SIZES[size]
        texts.append("-" if cost[size] is None else f"{cost[size] / unit:.{decimals}f}")
    return [TableCell(text) for text in texts]
