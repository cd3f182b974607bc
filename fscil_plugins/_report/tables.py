"""A section's tables, before any format."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from .._metrics import FINAL, interval
from .._result import number, spread
from .collect import Report, Row, Section

_COMPARED = ("last", "base", "novel", "harmonic", "session_avg")


@attrs.frozen
class Entry:
    """`rank` is 1 for the best of a column and 2 for the second."""

    value: str
    spread: str = ""
    rank: int = 0


@attrs.frozen
class Sheet:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Entry]]]


def _entry(summary: Mapping[str, Any], rank: int = 0) -> Entry:
    return Entry(number(summary["mean"]), spread(summary), rank)


def _ranked(rows: Sequence[Row], key: str) -> list[Entry]:
    """Values that print the same share a rank. Less is better for `drop`, and nearer to zero for `imb`."""
    summaries = [row.summary(key) for row in rows]
    means = [round(summary["mean"], 2) for summary in summaries]
    costs = [mean if key == "drop" else abs(mean) if key == "imb" else -mean for mean in means]
    best = sorted(set(costs))[: min(2, len(rows) - 1)]
    return [_entry(s, best.index(cost) + 1 if cost in best else 0) for s, cost in zip(summaries, costs, strict=True)]


def results(report: Report, section: Section) -> Sheet:
    rows = list(section.rows.values())
    columns = {key: _ranked(rows, key) for key in FINAL}
    columns["runs"] = [Entry(str(len(row.runs))) for row in rows]
    published = report.published.get(section.data["protocol"] or section.data["dataset"], {})
    figures = [published.get(row.label, {}) for row in rows]
    shown = [key for key in FINAL if any(key in own for own in figures)]
    columns |= {f"published {key}": [Entry(number(own.get(key))) for own in figures] for key in shown}
    caption = "Percent."
    caption += " Means with 95% intervals over the seeds." * any(len(row.runs) > 1 for row in rows)
    caption += " Published figures come from their authors' own backbones, schedules and splits." * bool(shown)
    body = [(row.label, [column[index] for column in columns.values()]) for index, row in enumerate(rows)]
    return Sheet(section.title, caption, ["method", *columns], body)


def paired(section: Section) -> Iterator[tuple[Row, Row, int, dict[str, Any]]]:
    """Each later row less the first, seed by seed: the rows, the number of pairs, and each metric's interval."""
    first, *others = section.rows.values()
    for row in others:
        if seeds := [seed for seed in row.runs if seed in first.runs]:
            gaps = {key: [row.runs[s]["final"][key] - first.runs[s]["final"][key] for s in seeds] for key in FINAL}
            yield row, first, len(seeds), {key: interval(values) for key, values in gaps.items()}


def differences(section: Section) -> Sheet | None:
    pairs = list(paired(section))
    if not any(count > 1 for _, _, count, _ in pairs):
        return None
    body = [
        (row.label, [*(_entry(gaps[key]) for key in _COMPARED), Entry(str(count))]) for row, _, count, gaps in pairs
    ]
    caption = f"{section.title}. Points, paired on the same draws, with 95% intervals."
    return Sheet(f"Differences from {pairs[0][1].label}", caption, ["method", *_COMPARED, "pairs"], body)


def of_section(report: Report, section: Section) -> list[Sheet]:
    return [sheet for sheet in (results(report, section), differences(section)) if sheet]
