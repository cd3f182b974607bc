"""Sorts results into sections, each of which has one division of one data set, and into methods within them."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from .._common.digests import digest_of
from .metrics import directions_of
from .provenance import Config, data_identity, data_of, details_of_method
from .result import Result
from .row_names import Axes, axes_text, display_name, row_axes

# What tells a method's runs apart: a seed, or a seed with the digest of a file's order of classes.
Draw = int | tuple[int, str]

# A figure over some runs. It has their number as `runs`, the `mean`, the `std`, the 95% interval from `low` to `high`,
# the `spread` that the report shows, and `p`, the p-value of a mean of 0. What can't be known is None.
Summary = Mapping[str, Any]
NO_SUMMARY: Summary = dict.fromkeys(["runs", "mean", "std", "low", "high", "spread", "p"])

# The session of a figure that describes a whole run.
FINAL = -1


class Entry(NamedTuple):
    """A result with its axes, the name that its grid gives its data, and that grid's `[published]`."""

    axes: Axes
    result: Result
    data_name: str = ""
    published: Mapping[str, Any] = {}


def _draw_of(run: Mapping[str, Any], config: Config) -> Draw:
    return (run["seed"], config["order_digest"]) if config["order_digest"] else int(run["seed"])


@attrs.define(eq=False)
class MethodRuns:
    """The runs of one method in one section, which make one row of a table.

    Attributes:
        label: what identifies the row in its section.
        axes: all its axes but the seed.
        own_axes: those that its label is made of.
        config: the `config` of its first result.
        runs: its runs by draw.
        configs: their configs.
        summaries: its figures by metric and session, which the tidy table gives.
        name: what tables and figures call it.
        is_renamed: whether the user gave it that name.
    """

    label: str
    axes: Axes
    own_axes: Axes
    config: Mapping[str, Any]
    runs: dict[Draw, Mapping[str, Any]] = attrs.field(factory=dict)
    configs: dict[Draw, Config] = attrs.field(factory=dict)
    summaries: Mapping[tuple[str, int], Summary] = attrs.field(factory=dict)
    name: str = ""
    is_renamed: bool = False

    @property
    def name_in_csv(self) -> str:
        """Programs find rows by their labels, so only the user's own names replace them."""
        return self.name if self.is_renamed else self.label

    @property
    def first_run(self) -> Mapping[str, Any]:
        return next(iter(self.runs.values()))

    def summary(self, metric: str, session: int = FINAL) -> Summary:
        return self.summaries.get((metric, session), NO_SUMMARY)


@attrs.define(eq=False)
class Section:
    """Methods that can be compared, since the same draw gave each of them the same split.

    Attributes:
        data: the data settings and the content that they share.
        name: what the data is called.
        title: that with its division.
        heading: the least that tells the section from the others.
        methods: the methods by label.
        splits: the digest of each draw's split.
        published: of each grid that has results here, its name for the data and its `[published]`.
        notes: the notes of all their results, each once.
        caveats: those of the notes that every table repeats.
    """

    data: Mapping[str, Any]
    name: str = ""
    title: str = ""
    heading: str = ""
    methods: dict[str, MethodRuns] = attrs.field(factory=dict)
    splits: dict[Draw, str] = attrs.field(factory=dict)
    published: list[tuple[str, Mapping[str, Any]]] = attrs.field(factory=list)
    notes: list[str] = attrs.field(factory=list)
    caveats: list[str] = attrs.field(factory=list)

    @property
    def directions(self) -> dict[str, str]:
        """The final figures of its methods, each with which values are better."""
        return directions_of(*(method.config for method in self.methods.values()))

    @property
    def is_complete(self) -> bool:
        """Whether all its methods have the same draws. Only then may their means be ranked."""
        return all(method.runs.keys() == self.splits.keys() for method in self.methods.values())

    @property
    def config(self) -> Config:
        """The config of its first result."""
        return next(iter(self.methods.values())).config

    def has_splits_of(self, result: Result) -> bool:
        """Say whether a result has this section's split for every draw that both have."""
        return all(
            self.splits.get(_draw_of(run, result["config"]), run["split"]) == run["split"] for run in result["runs"]
        )

    def add(self, axes: Axes, own_axes: Axes, result: Result) -> None:
        label, config = axes_text(own_axes), result["config"]
        axes = {axis: value for axis, value in axes.items() if axis != "seed"}
        for run in result["runs"]:
            draw = _draw_of(run, config)
            row_label = self._row_with_room_for(label, draw, run)
            method = self.methods.setdefault(row_label, MethodRuns(row_label, axes, own_axes, config))
            earlier_figures = method.runs.get(draw, run)["final"]
            method.runs[draw] = {**run, "final": earlier_figures | run["final"]}
            method.configs[draw] = config
            method.config = {**method.config, "metrics": _figures_of_plugins(method.config, config)}
            if row_label != label:
                self._note(f"{label} has different results for one seed, as runs on CUDA can. Each has its own row.")

    def _row_with_room_for(self, label: str, draw: Draw, run: Mapping[str, Any]) -> str:
        """A run that repeats a draw with the same figures counts once. With other figures, it replaces nothing."""
        row_label = label
        repeat = 1
        while row_label in self.methods and _disagree(self.methods[row_label].runs.get(draw, run), run):
            repeat += 1
            row_label = f"{label} (repeat {repeat})"
        return row_label

    def take_splits_and_notes(self, result: Result) -> None:
        for run in result["runs"]:
            self.splits[_draw_of(run, result["config"])] = run["split"]
        for note in result["notes"]:
            self._note(note)
        self.caveats = list(dict.fromkeys([*self.caveats, *result["caveats"]]))
        if (orders := len({draw[1] for draw in self.splits if isinstance(draw, tuple)})) > 1:
            self.data = {**self.data, "class_order": f"{orders} files"}

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def varying(all_details: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return of each mapping those entries in which any two of the mappings differ."""
    values: dict[str, set[str]] = {}
    for details in all_details:
        for name, value in details.items():
            values.setdefault(name, set()).add(repr(value))
    return [{name: value for name, value in details.items() if len(values[name]) > 1} for details in all_details]


def _figures_of_plugins(*configs: Mapping[str, Any]) -> dict[str, str]:
    return {name: direction for config in configs for name, direction in config["metrics"].items()}


def _disagree(run: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Compare the figures that both runs have. One of them may have had more metrics."""
    return any(other["final"].get(name, value) != value for name, value in run["final"].items())


def make_sections(entries: Sequence[Entry]) -> list[Section]:
    sections_by_data: dict[str, list[Section]] = {}
    results_by_row: dict[tuple[Section, str], list[tuple[Axes, Result]]] = {}
    for axes, result, data_name, published in entries:
        data = data_of(result["config"])
        candidates = sections_by_data.setdefault(digest_of(data_identity(result["config"])), [])
        section = next((candidate for candidate in candidates if candidate.has_splits_of(result)), None)
        if section is None:
            section = Section(data)
            candidates.append(section)
        section.name = section.name or data_name
        if published and (data_name, published) not in section.published:
            section.published.append((data_name, published))
        section.take_splits_and_notes(result)
        label = axes_text(row_axes(axes, result["config"]))
        results_by_row.setdefault((section, label), []).append((axes, result))
    for (section, _), row_results in results_by_row.items():
        _add_keeping_apart(section, row_results)
    return [section for candidates in sections_by_data.values() for section in candidates]


def name_methods(methods: Sequence[MethodRuns], names: Mapping[str, str]) -> None:
    """Give each method its display name. Methods that would share a name show their labels."""
    wanted = {method.label: display_name(method.own_axes, names) for method in methods}
    counts = collections.Counter(wanted.values())
    for method in methods:
        name = wanted[method.label]
        method.name = name if counts[name] == 1 else method.label
        method.is_renamed = method.name == name != display_name(method.own_axes, {})


def _add_keeping_apart(section: Section, results: Sequence[tuple[Axes, Result]]) -> None:
    """Add results that have one label. If anything else made them, such as other code, their labels say so."""
    configs = [result["config"] for _, result in results]
    all_differences = varying([details_of_method(config) for config in configs])
    for (axes, result), differences in zip(results, all_differences, strict=True):
        section.add({**axes, **differences}, {**row_axes(axes, result["config"]), **differences}, result)
