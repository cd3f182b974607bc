"""The tables of methods that differ by switches. A switch is a plugin, or an option that may be false, zero or none."""

import itertools
from collections.abc import Mapping, Sequence

import attrs

from ..collect import Report
from ..notes import notes_on
from ..sections import MethodRuns
from .comparisons import caption_of, measured_rows, numbered, protocols_of
from .table import TICK, Heading, ResultTable, TableCell

_KINDS_WITHOUT_SWITCHES = ("aggregator", "metric", "observer")
_OFF = (False, 0, None, "none")

# More methods are a search, and more switches a list of alternatives.
_MOST_METHODS = 64
_MOST_SWITCHES = 6

# The plugins of a method, by their names, and its options that are on, as `PLUGIN.OPTION`.
Switches = dict[str, None]


def ablation_tables(report: Report) -> list[ResultTable]:
    """Return a table for each family of methods. Two are of one family if one has all that the other has, and more."""
    if len(report.methods) > _MOST_METHODS:
        return []
    on = {method: _switches_of(method) for method in report.methods.values()}
    tables: list[ResultTable] = []
    for family in _families(on):
        switches = _differing([on[method] for method in family])
        ticks = [tuple(switch in on[method] for switch in switches) for method in family]
        if len(switches) <= _MOST_SWITCHES and len(set(ticks)) == len(ticks):
            tables.append(_table(report, numbered("ablation", len(tables)), family, switches, ticks))
    return tables


def _switches_of(method: MethodRuns) -> Switches:
    tuned = method.config.get("tune", {}).get("options", ())
    switches: Switches = {}
    for member in method.config["members"]:
        if member["kind"] not in _KINDS_WITHOUT_SWITCHES:
            switches[member["name"]] = None
            for name, value in member["options"].items():
                if value not in _OFF or f"{member['alias']}.{name}" in tuned:
                    switches[f"{member['name']}.{name}"] = None
    return switches


def _families(on: Mapping[MethodRuns, Switches]) -> list[list[MethodRuns]]:
    family_of = {method: {method} for method in on}
    for one, other in itertools.permutations(on, 2):
        if on[one].keys() < on[other].keys():
            joined = family_of[one] | family_of[other]
            family_of |= dict.fromkeys(joined, joined)
    families = dict.fromkeys(tuple(one for one in on if one in family_of[method]) for method in on)
    return [list(family) for family in families if len(family) > 1]


def _differing(all_switches: Sequence[Switches]) -> list[str]:
    """Return the switches that not all have, without the options that only come and go with their plugin."""

    def pattern(switch: str) -> list[bool]:
        return [switch in switches for switches in all_switches]

    candidates = [switch for switch in dict.fromkeys(itertools.chain(*all_switches)) if not all(pattern(switch))]
    return [one for one in candidates if "." not in one or pattern(one) != pattern(one.rpartition(".")[0])]


def _table(
    report: Report, key: str, family: list[MethodRuns], switches: list[str], ticks: Sequence[Sequence[bool]]
) -> ResultTable:
    short_names = [switch.rpartition(".")[2] for switch in switches]
    names = [
        report.style.names.get(switch) or (short if short_names.count(short) == 1 else switch)
        for switch, short in zip(switches, short_names, strict=True)
    ]
    headings, rows = measured_rows(report, family)
    subject = f"{protocols_of(report.sections)} Percent. A tick marks what is switched on."
    return ResultTable(
        key=key,
        title="Ablation",
        caption=caption_of(report, subject, report.sections, published=[]),
        headings=[*map(Heading, names), *headings],
        rows=[
            attrs.evolve(row, cells=[*(TableCell(TICK if is_on else "") for is_on in row_ticks), *row.cells])
            for row, row_ticks in zip(rows, ticks, strict=True)
        ],
        notes=notes_on(report, report.sections, only_limits=True),
    )
