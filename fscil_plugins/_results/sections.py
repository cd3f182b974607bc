"""Sorts results into sections, each of which has one division of one data set, and into methods within them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.conversion import as_json
from .._common.digests import digest_of
from .._common.settings import SETTINGS, Role, settings_with
from .metrics import interval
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
        return interval([run["final"][metric] for run in self.runs.values()])


@attrs.define
class Section:
    """Methods that can be compared, since the same seed gave each of them the same split.

    Attributes:
        data: the data settings that they share.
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

    def add(self, axes: Axes, result: Result) -> None:
        axes = {axis: value for axis, value in axes.items() if axis != "seed"}
        method_axes = {axis: value for axis, value in axes.items() if axis not in self.data}
        label = axes_text(method_axes) or result["config"]["plugins"]
        method = self.methods.setdefault(label, MethodRuns(label, axes, result["config"]))
        for run in result["runs"]:
            method.runs[run["seed"]] = run
            self.splits[run["seed"]] = run["split"]
        self.notes += [note for note in result["notes"] if note not in self.notes]


def recorded_settings(result: Result, role: Role) -> dict[str, Any]:
    """Return a result's settings of one role. A result that is older than a setting was made with its default."""
    config = result["config"]
    return {name: config.get(name, as_json(SETTINGS[name].default)) for name in settings_with(role)}


def axes_text(axes: Axes) -> str:
    """Return axes as a label, such as "dino,teen teen.alpha=0.5". Axes without a value are left out."""
    words = []
    for axis, value in axes.items():
        if value is not None:
            words.append(str(value) if axis in settings_with(Role.PLUGINS) else f"{axis}={value}")
    return " ".join(words)


def make_sections(results: Sequence[tuple[Axes, Result]]) -> list[Section]:
    sections_by_data: dict[str, list[Section]] = {}
    for axes, result in results:
        data = recorded_settings(result, Role.DATA)
        candidates = sections_by_data.setdefault(digest_of(data), [])
        section = next((candidate for candidate in candidates if candidate.has_splits_of(result)), None)
        if section is None:
            section = Section(data)
            candidates.append(section)
        section.add(axes, result)

    sections = [section for candidates in sections_by_data.values() for section in candidates]
    all_data = [section.data for section in sections]
    for section in sections:
        section.title = _title(section, all_data)
    return sections


def _title(section: Section, all_data: Sequence[Mapping[str, Any]]) -> str:
    """Return a title that differs from those of the other sections. `all_data` has every section's data settings."""
    data = section.data
    name = _short_name(data["dataset"], {other["dataset"] for other in all_data})
    title = f"{name}: {data['base']} base classes + {data['sessions']} sessions of {data['ways']}, {data['shots']}-shot"
    for setting, value in data.items():
        differs = any(other[setting] != value for other in all_data)
        if differs and value is not None and setting not in _ALWAYS_IN_TITLE:
            title += f", {setting}={value}"
    if all_data.count(data) > 1:
        title += f", split {next(iter(section.splits.values()))}"
    return title


def _short_name(dataset: str, all_datasets: set[str]) -> str:
    """Return the last part of a data set's path, unless another data set's path ends in the same."""
    name = Path(dataset).name
    namesakes = [other for other in all_datasets if Path(other).name == name]
    return name if len(namesakes) == 1 else dataset
