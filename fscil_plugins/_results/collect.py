"""Reads the results in a folder: those of a grid, or those of separate runs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.errors import FscilError
from .._common.files import files_under, read_text
from .provenance import choices_of
from .result import RESULT_FORMAT, Result, read_result
from .sections import Axes, Section, axes_text, make_sections, varying

# The file in which a grid lists its cells.
MANIFEST = "grid.json"

_REPORT_FILES = ("report.html", "tables.md", "tables.tex", "summary.csv", "differences.csv", "figures/1-accuracy.png")


@attrs.frozen
class Report:
    """All that the tables and figures of one folder are made from.

    Attributes:
        published: a grid's published figures, by data set, then by method, then by metric.
        missing: the labels of a grid's cells that have no result.
    """

    title: str
    folder: Path
    sections: list[Section]
    published: Mapping[str, Any] = attrs.field(factory=dict)
    missing: list[str] = attrs.field(factory=list)


def report_files(folder: Path) -> list[Path]:
    """Return files that a report in this folder will write, so that they can be tried before the work starts."""
    return [folder / name for name in _REPORT_FILES]


def collect(folder: Path, only: Result | None = None) -> Report:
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
    return report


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
    return Report(manifest["title"], folder, make_sections(results), manifest["published"], missing)


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise FscilError(f"{path} is damaged. Run the grid again: its finished cells are kept.") from error
    if manifest.get("format") != RESULT_FORMAT:
        raise FscilError(f"{path} has the format {manifest.get('format')}, and this fscil reads {RESULT_FORMAT}.")
    return manifest


def _report_of_runs(folder: Path, results: Sequence[Result]) -> Report:
    sections = make_sections(list(zip(_implied_axes(results), results, strict=True)))
    return Report(folder.resolve().name, folder, sections)


def _implied_axes(results: Sequence[Result]) -> list[Axes]:
    """Return axes for results that came from no grid: their plugins, and every choice in which any two differ."""
    all_choices = varying([choices_of(result["config"]) for result in results])
    return [
        {"plugins": result["config"]["plugins"], **choices}
        for result, choices in zip(results, all_choices, strict=True)
    ]
