"""Reads the results in a folder: those of a grid, or those of separate runs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.errors import FscilError, listing
from .._common.files import files_under, read_text
from .provenance import choices_of, without_tuned
from .published import PublishedRow, published_rows
from .result import RESULT_FORMAT, Result, read_result
from .row_names import Axes, axes_text, find_baseline
from .sections import MethodRuns, Section, make_sections, varying

# The file in which a grid lists its cells.
MANIFEST = "grid.json"

_REPORT_FILES = (
    "report.html",
    "tables.md",
    "tables.tex",
    "costs.tex",
    "summary.csv",
    "sessions.csv",
    "differences.csv",
    "accuracy_matrix.csv",
    "class_accuracy.csv",
    "costs.csv",
    "tuning.csv",
    "figures/1-accuracy.png",
)


@attrs.frozen
class Report:
    """All that the tables and figures of one folder are made from.

    Attributes:
        published: a grid's published figures, as its file has them.
        missing: the labels of a grid's cells that have no result.
        names: a grid's display names.
        baseline: the label of the method to compare with, or None for each section's first.
    """

    title: str
    folder: Path
    sections: list[Section]
    published: Mapping[str, Any] = attrs.field(factory=dict)
    missing: list[str] = attrs.field(factory=list)
    names: Mapping[str, str] = attrs.field(factory=dict)
    baseline: str | None = None

    def baseline_in(self, section: Section) -> MethodRuns | None:
        """Return the method that a section's others are compared with, or None if it lacks the named one."""
        if self.baseline is None:
            return next(iter(section.methods.values()))
        return section.methods.get(self.baseline)

    def published_for(self, section: Section) -> list[PublishedRow]:
        """Return the published rows of a section's data, without those that have another number of sessions."""
        return [row for row in published_rows(self.published, section.data) if _has_sessions_of(section, row)]

    def notes_on(self, section: Section) -> list[str]:
        notes = list(section.notes)
        if others := [
            row for row in published_rows(self.published, section.data) if not _has_sessions_of(section, row)
        ]:
            labels = listing(row.label for row in others)
            notes.append(f"These published rows have another number of sessions, and are left out: {labels}.")
        if self.baseline_in(section) is None:
            notes.append(f"The baseline {self.baseline} has no result here, so nothing is compared with it.")
        return notes


def _has_sessions_of(section: Section, row: PublishedRow) -> bool:
    return not row.sessions or len(row.sessions) == 1 + section.data["sessions"]


def report_files(folder: Path) -> list[Path]:
    """Return files that a report in this folder will write, so that they can be tried before the work starts."""
    return [folder / name for name in _REPORT_FILES]


def collect(folder: Path, only: Result | None = None, baseline: str | None = None) -> Report:
    """Return the report of one given result, of the folder's grid, or else of every `result.json` under the folder."""
    if only is not None:
        report = _report_of_runs(folder, [only])
    elif (folder / MANIFEST).exists():
        report = _report_of_grid(folder)
    else:
        results = [read_result(path) for path in files_under(folder) if path.name == "result.json"]
        report = _report_of_runs(folder, results)
    if not report.sections:
        raise FscilError(f"{folder} holds no results. `fscil run --out` and `fscil grid --out` write them.")
    if baseline is None:
        return report
    rows = {label: method.own_axes for section in report.sections for label, method in section.methods.items()}
    return attrs.evolve(report, baseline=find_baseline(baseline, rows, report.names))


def _report_of_grid(folder: Path) -> Report:
    manifest = read_manifest(folder / MANIFEST)
    results = []
    missing = []
    for cell in manifest["cells"]:
        file = folder / cell["file"]
        if file.exists():
            results.append((cell["axes"], read_result(file)))
        else:
            missing.append(axes_text(cell["axes"]))
    names = manifest.get("names", {})
    sections = make_sections(results, names)
    return Report(manifest["title"], folder, sections, manifest["published"], missing, names, manifest.get("baseline"))


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise FscilError(f"{path} is damaged. Run the grid again: its finished cells are kept.") from error
    if manifest.get("format") != RESULT_FORMAT:
        raise FscilError(f"{path} has the format {manifest.get('format')}, and this fscil reads {RESULT_FORMAT}.")
    return manifest


def _report_of_runs(folder: Path, results: Sequence[Result]) -> Report:
    sections = make_sections(list(zip(_implied_axes(results), results, strict=True)), names={})
    return Report(folder.resolve().name, folder, sections)


def _implied_axes(results: Sequence[Result]) -> list[Axes]:
    """Return axes for results that came from no grid: their plugins, and every choice in which any two differ."""
    all_choices = varying([without_tuned(choices_of(result["config"]), result["config"]) for result in results])
    return [
        {"plugins": result["config"]["plugins"], **choices}
        for result, choices in zip(results, all_choices, strict=True)
    ]
