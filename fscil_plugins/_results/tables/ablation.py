"""The tables of methods that differ by switches. A switch is a plugin, or an option that may be false, zero or none."""

import itertools
from collections.abc import Mapping, Sequence

import attrs

from ..._common.conversion import as_typed
from ..collect import Report
from ..notes import notes_on
from ..sections import MethodRuns
from .comparisons import caption_of, measured_rows, numbered, protocols_of
from .table import TICK, Heading, ResultTable, TableCell

_KINDS_WITHOUT_SWITCHES = ("aggregator", "metric", "observer")
_OFF = (False, 0, None, "none")
_TUNED = "tuned"

# More methods are a search, and more switches a list of alternatives.
_MOST_METHODS = 64
_MOST_SWITCHES = 6

# What a method is made of: each plugin by its name, which has True, and each option's value by `PLUGIN.OPTION`.
Parts = dict[str, object]


def ablation_tables(report: Report) -> list[ResultTable]:
    """Return a table for each family of methods. Two are of one family if one has all that the other has, and more."""
    if len(report.methods) > _MOST_METHODS:
        return []
    parts: dict[str, list[Parts]] = {}  # By label, for each section.
    for method in report.tidy.methods:
        parts.setdefault(method.label, []).append(_parts_of(method))
    tables: list[ResultTable] = []
    for family in _families({label: _switched_on(some) for label, some in parts.items()}):
        columns = _differing([parts[label] for label in family])
        if len(columns) <= _MOST_SWITCHES:
            texts = {label: [_text_of(column, parts[label]) for column in columns] for label in family}
            tables.append(_table(report, numbered("ablation", len(tables)), columns, texts))
    return tables


def _parts_of(method: MethodRuns) -> Parts:
    tuned = method.config.get("tune", {}).get("options", ())
    parts: Parts = {}
    for member in method.config["members"]:
        if member["kind"] not in _KINDS_WITHOUT_SWITCHES:
            parts[member["name"]] = True
            for name, value in member["options"].items():
                parts[f"{member['name']}.{name}"] = _TUNED if f"{member['alias']}.{name}" in tuned else value
    return parts


def _switched_on(by_section: Sequence[Parts]) -> set[str]:
    return {name for parts in by_section for name, value in parts.items() if value not in _OFF}


def _families(on: Mapping[str, set[str]]) -> list[list[str]]:
    family_of = {label: {label} for label in on}
    for one, other in itertools.permutations(on, 2):
        if on[one] < on[other]:
            joined = family_of[one] | family_of[other]
            family_of |= dict.fromkeys(joined, joined)
    families = dict.fromkeys(tuple(one for one in on if one in family_of[label]) for label in on)
    return [list(family) for family in families if len(family) > 1]


def _differing(rows: Sequence[Sequence[Parts]]) -> list[str]:
    """Return the plugins that not all rows have, and the options that differ among the rows that have their plugin."""

    def differs(name: str) -> bool:
        among = [row for row in rows if "." not in name or any(name in parts for parts in row)]
        return len({_text_of(name, row) for row in among}) > 1

    return list(filter(differs, dict.fromkeys(name for row in rows for parts in row for name in parts)))


def _text_of(name: str, by_section: Sequence[Parts]) -> str:
    """Only true gets a tick. A number stands as it is, since nothing says which of its values means "on"."""
    values = [parts.get(name, False) for parts in by_section]
    texts = dict.fromkeys(TICK if value is True else "" if value is False else as_typed(value) for value in values)
    return next(iter(texts)) if len(texts) == 1 else "varies"


def _table(report: Report, key: str, columns: list[str], texts: Mapping[str, Sequence[str]]) -> ResultTable:
    short_names = [column.rpartition(".")[2] for column in columns]
    names = [
        report.style.names.get(column) or (short if short_names.count(short) == 1 else column)
        for column, short in zip(columns, short_names, strict=True)
    ]
    headings, rows = measured_rows(report, [report.methods[label] for label in texts])
    subject = f"{protocols_of(report.sections)} Percent. The first columns say how the rows differ."
    return ResultTable(
        key=key,
        title="Ablation",
        caption=caption_of(report, subject, report.sections, published=[]),
        headings=[*map(Heading, names), *headings],
        rows=[
            attrs.evolve(row, cells=[*map(TableCell, row_texts), *row.cells])
            for row, row_texts in zip(rows, texts.values(), strict=True)
        ],
        notes=notes_on(report, report.sections, only_limits=True),
    )
