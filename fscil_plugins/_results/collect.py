"""Reads the results in a folder: those of a grid, or those of separate runs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.errors import FscilError, listing
from .._common.files import files_under, read_text
from .folders import MANIFEST
from .migration import upgraded_manifest
from .provenance import choices_of, with_one_spelling_per_file, without_tuned
from .published import PublishedRow, published_rows
from .result import RESULT_FILE, RESULT_FORMAT, Result, read_result
from .row_names import Axes, axes_text, find_baseline
from .sections import MethodRuns, Section, make_sections, varying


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
        """Return the notes on a section, but for its caveats, which the captions have."""
        notes = [note for note in section.notes if note not in section.caveats]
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


def collect(folder: Path, only: Result | None = None, baseline: str | None = None) -> Report:
    """Return the report of one given result, of the folder's grid, or else of every `result.json` under the folder."""
    if only is not None:
        report = _report_of_runs(folder, [only])
    elif (folder / MANIFEST).exists():
        manifest = read_manifest(folder / MANIFEST)
        files = [cell["file"] for cell in manifest["cells"] if (folder / cell["file"]).exists()]
        report = report_of_grid(folder, manifest, {file: read_result(folder / file) for file in files})
    else:
        results = [read_result(path) for path in files_under(folder) if path.name == RESULT_FILE]
        report = _report_of_runs(folder, results)
    if not report.sections:
        raise FscilError(f"{folder} holds no results. `fscil run --out` and `fscil grid --out` write them.")
    if baseline is None:
        return report
    rows = {label: method.own_axes for section in report.sections for label, method in section.methods.items()}
    return attrs.evolve(report, baseline=find_baseline(baseline, rows, report.names))


def report_of_grid(folder: Path, manifest: Mapping[str, Any], results: Mapping[str, Result]) -> Report:
    """Return the report of a grid, of whose cells' files these have `results`."""
    finished = [(cell["axes"], results[cell["file"]]) for cell in manifest["cells"] if cell["file"] in results]
    missing = [axes_text(cell["axes"]) for cell in manifest["cells"] if cell["file"] not in results]
    names = manifest["names"]
    sections = make_sections(finished, names)
    return Report(manifest["title"], folder, sections, manifest["published"], missing, names, manifest["baseline"])


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(read_text(path)))
    except (ValueError, TypeError, RecursionError) as error:
        raise FscilError(f"{path} is damaged. Run the grid again: its finished cells are kept.") from error
    if manifest.get("format") != RESULT_FORMAT:
        raise FscilError(f"{path} has the format {manifest.get('format')}, and this fscil reads {RESULT_FORMAT}.")
    return upgraded_manifest(manifest)


def _report_of_runs(folder: Path, results: Sequence[Result]) -> Report:
    configs = with_one_spelling_per_file([result["config"] for result in results])
    results = [Result(result, config=config) for result, config in zip(results, configs, strict=True)]
    sections = make_sections(list(zip(_implied_axes(results), results, strict=True)), names={})
    return Report(folder.resolve().name, folder, sections)


def _implied_axes(results: Sequence[Result]) -> list[Axes]:
    """Return axes for results that came from no grid: their plugins, and every choice in which any two differ."""
    all_choices = varying([without_tuned(choices_of(result["config"]), result["config"]) for result in results])
    return [
        {"plugins": result["config"]["plugins"], **choices}
        for result, choices in zip(results, all_choices, strict=True)
    ]
