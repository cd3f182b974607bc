"""Sorts results into sections, each of which has one division of one data set, and into methods within them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.digests import digest_of
from .._common.settings import Role, settings_with
from .metrics import interval_over
from .provenance import choices_of, data_of, fingerprints_of
from .result import Result

# What tells a result from its neighbours, by the name of a setting, by `ALIAS.OPTION` or by "seed".
Axes = Mapping[str, Any]

# A section's title always has these settings, and the other data settings only where sections differ in them.
_ALWAYS_IN_TITLE = ("dataset", "base", "ways", "shots", "sessions")


@attrs.frozen
class MethodRuns:
    """The runs of one method in one section, which make one row of a table.

    Attributes:
        label: the row's name.
        axes: what tells the method from the others, without the seed.
        config: the `config` of its first result.
        runs: its runs by seed.
    """

    label: str
    axes: Axes
    config: Mapping[str, Any]
    runs: dict[int, Mapping[str, Any]] = attrs.field(factory=dict)

    @property
    def first_run(self) -> Mapping[str, Any]:
        return next(iter(self.runs.values()))

    def summary(self, metric: str) -> dict[str, Any]:
        """Return a final metric's interval over the seeds."""
        runs = list(self.runs.values())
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
    """

    data: Mapping[str, Any]
    title: str = ""
    methods: dict[str, MethodRuns] = attrs.field(factory=dict)
    splits: dict[int, str] = attrs.field(factory=dict)
    notes: list[str] = attrs.field(factory=list)

    def has_splits_of(self, result: Result) -> bool:
        """Say whether a result has this section's split for every seed that both have."""
        return all(run["split"] == self.splits[run["seed"]] for run in result["runs"] if run["seed"] in self.splits)

    def label_of(self, axes: Axes, result: Result) -> str:
        """Return the name of a result's row, which leaves out what the whole section shares."""
        method_axes = {axis: value for axis, value in axes.items() if axis not in self.data and axis != "seed"}
        return axes_text(method_axes) or result["config"]["plugins"]

    def add(self, label: str, axes: Axes, result: Result) -> None:
        axes = {axis: value for axis, value in axes.items() if axis != "seed"}
        for run in result["runs"]:
            row_label = self._row_with_room_for(label, run)
            method = self.methods.setdefault(row_label, MethodRuns(row_label, axes, result["config"]))
            method.runs[run["seed"]] = run
            if row_label != label:
                self._note(f"{label} has different results for one seed, as runs on CUDA can. Each has its own row.")

    def _row_with_room_for(self, label: str, run: Mapping[str, Any]) -> str:
        """A run that repeats a seed with the same figures counts once. With other figures, it replaces nothing."""
        row_label = label
        repeat = 1
        while row_label in self.methods and self.methods[row_label].runs.get(run["seed"], run)["final"] != run["final"]:
            repeat += 1
            row_label = f"{label} (repeat {repeat})"
        return row_label

    def take_splits_and_notes(self, result: Result) -> None:
        for run in result["runs"]:
            self.splits[run["seed"]] = run["split"]
        for note in result["notes"]:
            self._note(note)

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


def axes_text(axes: Axes) -> str:
    """Return axes as a label, such as "dino,teen teen.alpha=0.5". Axes without a value are left out."""
    words = []
    for axis, value in axes.items():
        if value is not None:
            words.append(str(value) if axis in settings_with(Role.PLUGINS) else f"{axis}={value}")
    return " ".join(words)


def make_sections(results: Sequence[tuple[Axes, Result]]) -> list[Section]:
    sections_by_data: dict[str, list[Section]] = {}
    results_by_row: dict[tuple[Section, str], list[tuple[Axes, Result]]] = {}
    for axes, result in results:
        data = data_of(result["config"])
        candidates = sections_by_data.setdefault(digest_of(data), [])
        section = next((candidate for candidate in candidates if candidate.has_splits_of(result)), None)
        if section is None:
            section = Section(data)
            candidates.append(section)
        section.take_splits_and_notes(result)
        results_by_row.setdefault((section, section.label_of(axes, result)), []).append((axes, result))
    for (section, label), row_results in results_by_row.items():
        _add_keeping_apart(section, label, row_results)

    sections = [section for candidates in sections_by_data.values() for section in candidates]
    all_data = [section.data for section in sections]
    for section in sections:
        section.title = _title(section, all_data)
    return sections


def _add_keeping_apart(section: Section, label: str, results: Sequence[tuple[Axes, Result]]) -> None:
    """Add results that have one label. If anything else made them, such as other code, their labels say so."""
    configs = [result["config"] for _, result in results]
    all_differences = varying([choices_of(config) | fingerprints_of(config) for config in configs])
    for (axes, result), differences in zip(results, all_differences, strict=True):
        section.add(f"{label} {axes_text(differences)}".strip(), {**axes, **differences}, result)


def _title(section: Section, all_data: Sequence[Mapping[str, Any]]) -> str:
    """Return a title that differs from those of the other sections. `all_data` has every section's data settings."""
    data = section.data
    name = _short_name(data["dataset"], {other["dataset"] for other in all_data})
    title = f"{name}: {data['base']} base classes + {data['sessions']} sessions of {data['ways']}, {data['shots']}-shot"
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
