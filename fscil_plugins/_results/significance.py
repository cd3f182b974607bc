"""Compares methods with a baseline: paired differences, their spreads, and their p-values."""

from collections.abc import Mapping, Sequence

import attrs

from .sections import MethodRuns, Section, Summary


@attrs.frozen
class Difference:
    """One method's figures minus a baseline's, paired by draw. The mappings have each metric that both methods have.

    Attributes:
        pairs: the number of draws that both have.
        summaries: those of the differences.
        corrected: their p-values after Holm's correction for the section's comparisons in that metric.
    """

    method: MethodRuns
    baseline: MethodRuns
    pairs: int
    summaries: Mapping[str, Summary]
    corrected: dict[str, float | None] = attrs.field(factory=dict)


def differences_in(
    section: Section, baseline: MethodRuns | None, gaps: Mapping[MethodRuns, Mapping[str, Summary]]
) -> list[Difference]:
    """Compare each of a section's other methods with the baseline, if they have any draw in common."""
    differences = []
    for method in section.methods.values():
        if baseline and method in gaps:
            pairs = len(method.runs.keys() & baseline.runs)
            summaries = {metric: summary for metric, summary in gaps[method].items() if summary["runs"] == pairs}
            differences.append(Difference(method, baseline, pairs, summaries))
    for metric in section.directions:
        compared = [difference for difference in differences if metric in difference.summaries]
        corrected = holm([difference.summaries[metric]["p"] for difference in compared])
        for difference, p_value in zip(compared, corrected, strict=True):
            difference.corrected[metric] = p_value
    return differences


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct p-values for their number, by Holm's method. A comparison without a p-value counts too."""
    corrected: list[float | None] = [None] * len(p_values)
    ascending = sorted((p_value, index) for index, p_value in enumerate(p_values) if p_value is not None)
    highest_so_far = 0.0
    for rank, (p_value, index) in enumerate(ascending):
        highest_so_far = max(highest_so_far, (len(p_values) - rank) * p_value)
        corrected[index] = min(1.0, highest_so_far)
    return corrected
