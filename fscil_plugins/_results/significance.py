"""Compares methods with a baseline: paired differences, their intervals, and their p-values."""

import statistics
from collections.abc import Sequence
from typing import Any

import attrs

from .metrics import interval_over
from .sections import MethodRuns, Section

# Differences of equal counts of images can differ in a float's last digits, which is no variation.
_DECIMALS_OF_GAPS = 10


@attrs.frozen
class Difference:
    """One method's figures minus a baseline's, paired by seed. The mappings have each metric that both methods have.

    Attributes:
        pairs: the number of seeds that both have.
        intervals: the 95% interval of the mean difference.
        p_values: the two-sided p-value of the paired t-test, or None if the differences don't vary.
        corrected: those p-values after Holm's correction for the section's comparisons in that metric.
    """

    method: MethodRuns
    baseline: MethodRuns
    pairs: int
    intervals: dict[str, dict[str, Any]] = attrs.field(factory=dict)
    p_values: dict[str, float | None] = attrs.field(factory=dict)
    corrected: dict[str, float | None] = attrs.field(factory=dict)


def differences_in(section: Section, baseline: MethodRuns | None) -> list[Difference]:
    """Compare each of a section's other methods with the baseline, if they have any seed in common."""
    if baseline is None:
        return []
    others = [method for method in section.methods.values() if method is not baseline]
    metrics = list(section.directions)
    differences = [_difference(method, baseline, metrics) for method in others if method.runs.keys() & baseline.runs]
    for metric in metrics:
        compared = [difference for difference in differences if metric in difference.p_values]
        corrected = holm([difference.p_values[metric] for difference in compared])
        for difference, p_value in zip(compared, corrected, strict=True):
            difference.corrected[metric] = p_value
    return differences


def _difference(method: MethodRuns, baseline: MethodRuns, metrics: Sequence[str]) -> Difference:
    pairs = [(run, baseline.runs[seed]) for seed, run in method.runs.items() if seed in baseline.runs]
    difference = Difference(method, baseline, len(pairs))
    for metric in metrics:
        if all(metric in run["final"] for pair in pairs for run in pair):
            gaps = [round(run["final"][metric] - other["final"][metric], _DECIMALS_OF_GAPS) for run, other in pairs]
            difference.intervals[metric] = interval_over([run for run, _ in pairs], gaps)
            difference.p_values[metric] = _p_value(gaps)
    return difference


def _p_value(gaps: Sequence[float]) -> float | None:
    if len(set(gaps)) == 1:
        return None
    from scipy.special import stdtr  # Student's distribution, without the second that `scipy.stats` takes to import.

    standard_error = statistics.stdev(gaps) / len(gaps) ** 0.5
    return 2 * float(stdtr(len(gaps) - 1, -abs(statistics.fmean(gaps)) / standard_error))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct p-values for their number, by Holm's method. A comparison without a p-value counts too."""
    corrected: list[float | None] = [None] * len(p_values)
    ascending = sorted((p_value, index) for index, p_value in enumerate(p_values) if p_value is not None)
    highest_so_far = 0.0
    for rank, (p_value, index) in enumerate(ascending):
        highest_so_far = max(highest_so_far, (len(p_values) - rank) * p_value)
        corrected[index] = min(1.0, highest_so_far)
    return corrected
