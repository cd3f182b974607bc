"""Reads the results under a folder: those of grids, and those of separate runs."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.errors import FscilError
from .._common.files import files_under
from .manifest import MANIFEST, cause_of_failure, read_manifest
from .metrics import directions_of
from .provenance import choices_of, with_one_spelling_per_file, without_tuned
from .published import Placement, place_published
from .result import RESULT_FILE, Result, read_result
from .row_names import axes_text, find_baseline, names_plugins
from .section_names import name_sections
from .sections import Entry, MethodRuns, Section, make_sections, name_methods, varying
from .significance import Difference, differences_in
from .style import Style
from .tidy import Tidy


@attrs.frozen
class GridResults:
    """A grid's folder and manifest, and the results that there are of its cells, by their files."""

    folder: Path
    manifest: Mapping[str, Any]
    results: Mapping[str, Result]

    @classmethod
    def read(cls, folder: Path) -> "GridResults":
        manifest = read_manifest(folder / MANIFEST)
        files = [cell["file"] for cell in manifest["cells"] if (folder / cell["file"]).exists()]
        return cls(folder, manifest, {file: read_result(folder / file) for file in files})

    def entries(self) -> list[Entry]:
        cells = [cell for cell in self.manifest["cells"] if cell["file"] in self.results]
        published = self.manifest["published"]
        return [Entry(cell["axes"], self.results[cell["file"]], cell.get("data", ""), published) for cell in cells]

    def missing(self) -> list[tuple[str, str | None]]:
        cells = [cell for cell in self.manifest["cells"] if cell["file"] not in self.results]
        return [
            (axes_text(cell["axes"]) or self.folder.name, cause_of_failure(self.folder / cell["file"]))
            for cell in cells
        ]


@attrs.frozen(eq=False)
class Report:
    """All that the tables and figures of one folder are made from.

    Attributes:
        style: how it is to look. Its baseline is a method's label.
        published: which published rows stand beside each section.
        missing: the label of each cell that has no result, with the cause if it failed.
    """

    title: str
    folder: Path
    sections: list[Section]
    tidy: Tidy
    style: Style
    published: Placement
    missing: list[tuple[str, str | None]]

    @functools.cached_property
    def methods(self) -> dict[str, MethodRuns]:
        """Each label of any section, with the first method that has it."""
        methods: dict[str, MethodRuns] = {}
        for method in self.tidy.methods:
            methods.setdefault(method.label, method)
        return methods

    @functools.cached_property
    def directions(self) -> dict[str, str]:
        return directions_of(*(method.config for method in self.tidy.methods))

    def group_of(self, section: Section) -> str:
        """Return the heading of a section's rows or columns in a table of all. The only section needs none."""
        return section.heading if len(self.sections) > 1 else ""

    def baseline_in(self, section: Section) -> MethodRuns | None:
        """Return the method that a section's others are compared with, or None if it lacks the named one."""
        if self.style.baseline is None:
            return next(iter(section.methods.values()))
        return section.methods.get(self.style.baseline)

    @functools.cached_property
    def differences(self) -> dict[Section, list[Difference]]:
        baselines = {section: self.baseline_in(section) for section in self.sections}
        gaps = self.tidy.gaps([method for method in baselines.values() if method], self.style.spread)
        return {section: differences_in(section, baseline, gaps) for section, baseline in baselines.items()}


def collect(folder: Path, only: Result | GridResults | None = None, **choices: Any) -> Report:
    """Return the report of one given run or grid, or else of every run and every grid under the folder.

    `choices` replace fields of the grids' `Style`, unless they are None.
    """
    if only is None:
        files = list(files_under(folder))
        grids = [GridResults.read(path.parent) for path in files if path.name == MANIFEST]
        runs = [read_result(path) for path in files if path.name == RESULT_FILE]
    else:
        grids, runs = ([only], []) if isinstance(only, GridResults) else ([], [only])
    is_one_grid = len(grids) == 1 and not runs
    entries = [entry if is_one_grid else _with_plugins(entry) for grid in grids for entry in grid.entries()]
    sections = make_sections(entries + _entries_of_runs(runs))
    if not sections:
        raise FscilError(f"{folder} holds no results. `fscil run --out` and `fscil grid --out` write them.")

    style = Style.of_manifests([grid.manifest for grid in grids])
    if not is_one_grid:
        style = attrs.evolve(style, baseline=None)  # It is a label within one grid.
    style = attrs.evolve(style, **{name: value for name, value in choices.items() if value is not None})
    tidy = Tidy(sections)
    style = style.with_metrics_among(list(directions_of(*(method.config for method in tidy.methods))))
    if choices.get("baseline") is not None:
        rows = {method.label: method.own_axes for method in tidy.methods}
        style = attrs.evolve(style, baseline=find_baseline(choices["baseline"], rows, style.names))

    for method, summaries in tidy.summaries(style.spread):
        method.summaries = summaries
    name_sections(sections)
    name_methods(tidy.methods, style.names)
    return Report(
        title=grids[0].manifest["title"] if is_one_grid else folder.resolve().name,
        folder=folder,
        sections=sections,
        tidy=tidy,
        style=style,
        published=place_published([grid.manifest["published"] for grid in grids], sections),
        missing=[cell for grid in grids for cell in grid.missing()],
    )


def _with_plugins(entry: Entry) -> Entry:
    """Beside other results, a grid's row must name the plugins that all its cells share."""
    if any(map(names_plugins, entry.axes)):
        return entry
    return entry._replace(axes={"plugins": entry.result["config"]["plugins"], **entry.axes})


def _entries_of_runs(results: Sequence[Result]) -> list[Entry]:
    """Results that came from no grid get axes too: their plugins, and every choice in which any two differ."""
    configs = with_one_spelling_per_file([result["config"] for result in results])
    all_choices = varying([without_tuned(choices_of(config), config) for config in configs])
    return [
        Entry({"plugins": config["plugins"], **choices}, Result(result, config=config))
        for result, config, choices in zip(results, configs, all_choices, strict=True)
    ]
