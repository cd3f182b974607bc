"""Sorts results into sections, each of which has one division of one data set, and into methods within them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.digests import digest_of
from .metrics import directions_of, interval_over
from .provenance import data_identity, data_of, details_of_method
from .result import Result
from .row_names import Axes, axes_text, display_name, row_axes

# A section's title always has these settings, and the other data settings only where sections differ in them.
_ALWAYS_IN_TITLE = ("dataset", "base", "ways", "shots", "sessions", "validate")


@attrs.define(eq=False)
class MethodRuns:
    """The runs of one method in one section, which make one row of a table.

    Attributes:
        label: what identifies the row in its section.
        axes: all its axes but the seed.
        own_axes: those that its label is made of.
        config: the `config` of its first result.
        runs: its runs by seed.
        name: what tables and figures call it.
        is_renamed: whether the user gave it that name.
    """

    label: str
    axes: Axes
    own_axes: Axes
    config: Mapping[str, Any]
    runs: dict[int, Mapping[str, Any]] = attrs.field(factory=dict)
    name: str = ""
    is_renamed: bool = False

    @property
    def name_in_csv(self) -> str:
        """Programs find rows by their labels, so only the user's own names replace them."""
        return self.name if self.is_renamed else self.label

    @property
    def first_run(self) -> Mapping[str, Any]:
        return next(iter(self.runs.values()))

    def summary(self, metric: str) -> dict[str, Any]:
        """Return a final metric's interval over the seeds. Its mean is None if a run lacks the metric."""
        runs = list(self.runs.values())
        if not all(metric in run["final"] for run in runs):
            return {"mean": None, "low": None, "high": None}
        return interval_over(runs, [run["final"][metric] for run in runs])


@attrs.define(eq=False)
class Section:
    """Methods that can be compared, since the same seed gave each of them the same split.

    Attributes:
        data: the data settings and the content that they share.
        title: the section's heading.
        methods: the methods by label.
        splits: the digest of each seed's split.
        notes: the notes of all their results, each once.
        caveats: those of the notes that every table repeats.
    """

    data: Mapping[str, Any]
    title: str = ""
    methods: dict[str, MethodRuns] = attrs.field(factory=dict)
    splits: dict[int, str] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)
    caveats: list[str] = attrs.field(factory=list)

    @property
    def directions(self) -> dict[str, str]:
        """The final figures of its methods, each with which values are better."""
        return directions_of(*(method.config for method in self.methods.values()))

    def has_splits_of(self, result: Result) -> bool:
        """Say whether a result has this section's split for every seed that both have."""
        return all(run["split"] == self.splits[run["seed"]] for run in result["runs"] if run["seed"] in self.splits)

    def add(self, axes: Axes, own_axes: Axes, result: Result) -> None:
        label = axes_text(own_axes)
        axes = {axis: value for axis, value in axes.items() if axis != "seed"}
        for run in result["runs"]:
            row_label = self._row_with_room_for(label, run)
            method = self.methods.setdefault(row_label, MethodRuns(row_label, axes, own_axes, result["config"]))
            earlier_figures = method.runs.get(run["seed"], run)["final"]
            method.runs[run["seed"]] = {**run, "final": earlier_figures | run["final"]}
            method.config = {**method.config, "metrics": _figures_of_plugins(method.config, result["config"])}
            if row_label != label:
                self._note(f"{label} has different results for one seed, as runs on CUDA can. Each has its own row.")

    def _row_with_room_for(self, label: str, run: Mapping[str, Any]) -> str:
        """A run that repeats a seed with the same figures counts once. With other figures, it replaces nothing."""
        row_label = label
        repeat = 1
        while row_label in self.methods and _disagree(self.methods[row_label].runs.get(run["seed"], run), run):
            repeat += 1
            row_label = f"{label} (repeat {repeat})"
        return row_label

    def name_methods(self, names: Mapping[str, str]) -> None:
        """Give each method its display name. Methods that would share a name show their labels."""
        wanted = [display_name(method.own_axes, names) for method in self.methods.values()]
        for method, name in zip(self.methods.values(), wanted, strict=True):
            method.name = name if wanted.count(name) == 1 else method.label
            method.is_renamed = method.name == name != display_name(method.own_axes, {})

    def take_splits_and_notes(self, result: Result) -> None:
        for run in result["runs"]:
            self.splits[run["seed"]] = run["split"]
        for note in result["notes"]:
            self._note(note)
        self.caveats = list(dict.fromkeys([*self.caveats, *result["caveats"]]))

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


def make_sections(results: Sequence[tuple[Axes, Result]], names: Mapping[str, str]) -> list[Section]:
    sections_by_data: dict[str, list[Section]] = {}
    results_by_row: dict[tuple[Section, str], list[tuple[Axes, Result]]] = {}
    for axes, result in results:
        data = data_of(result["config"])
        candidates = sections_by_data.setdefault(digest_of(data_identity(result["config"])), [])
        section = next((candidate for candidate in candidates if candidate.has_splits_of(result)), None)
        if section is None:
            section = Section(data)
            candidates.append(section)
        section.take_splits_and_notes(result)
        label = axes_text(row_axes(axes, result["config"]))
        results_by_row.setdefault((section, label), []).append((axes, result))
    for (section, _), row_results in results_by_row.items():
        _add_keeping_apart(section, row_results)

    sections = [section for candidates in sections_by_data.values() for section in candidates]
    all_data = [section.data for section in sections]
    for section in sections:
        section.title = _title(section, all_data)
        section.name_methods(names)
    return sections


def _add_keeping_apart(section: Section, results: Sequence[tuple[Axes, Result]]) -> None:
    """Add results that have one label. If anything else made them, such as other code, their labels say so."""
    configs = [result["config"] for _, result in results]
    all_differences = varying([details_of_method(config) for config in configs])
    for (axes, result), differences in zip(results, all_differences, strict=True):
        section.add({**axes, **differences}, {**row_axes(axes, result["config"]), **differences}, result)


def _title(section: Section, all_data: Sequence[Mapping[str, Any]]) -> str:
    """Return a title that differs from those of the other sections. `all_data` has every section's data settings."""
    data = section.data
    name = _short_name(data["dataset"], {other["dataset"] for other in all_data})
    if data["validate"]:
        name = f"Validation on {name}"
    shots = "all shots" if data["shots"] == "all" else f"{data['shots']}-shot"
    title = f"{name}: {data['base']} base classes + {data['sessions']} sessions of {data['ways']}, {shots}"
    for setting, value in data.items():
        differs = any(other.get(setting, value) != value for other in all_data)
        if differs and value is not None and setting not in (*_ALWAYS_IN_TITLE, "content"):
            title += f", {setting}={value}"
    if any(other != data and {**other, "content": data["content"]} == data for other in all_data):
        title += f", content {data['content']}"
    if all_data.count(data) > 1:
        title += f", split {next(iter(section.splits.values()))}"
    return title


def _short_name(dataset: str, all_datasets: set[str]) -> str:
    """Return the last part of a data set's path, unless another data set's path ends in the same."""
    name = Path(dataset).name
    namesakes = [other for other in all_datasets if Path(other).name == name]
    return name if len(namesakes) == 1 else dataset
