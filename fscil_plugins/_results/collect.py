"""Reads the results in a folder: those of a grid, or those of separate runs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._common.errors import FscilError
from .._common.files import read_text
from .._common.settings import Role
from .result import RESULT_FORMAT, Result, read_result
from .sections import Axes, Section, axes_text, make_sections, recorded_settings

# The file in which a grid lists its cells.
MANIFEST = "grid.json"

_DIGEST_LENGTH_IN_LABELS = 8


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


def collect(folder: Path, only: Result | None = None) -> Report:
    """Return the report of one given result, of the folder's grid, or else of every `result.json` under the folder."""
    if only is not None:
        report = _report_of_runs(folder, [only])
    elif (folder / MANIFEST).exists():
        report = _report_of_grid(folder)
    else:
        report = _report_of_runs(folder, [read_result(path) for path in sorted(folder.rglob("result.json"))])
    if not report.sections:
        raise FscilError(f"{folder} holds no results. `fscil run --out` and `fscil grid --out` write them.")
    return report


def _report_of_grid(folder: Path) -> Report:
    manifest = _read_manifest(folder / MANIFEST)
    results = []
    missing = []
    for cell in manifest["cells"]:
        file = folder / cell["file"]
        if file.exists():
            results.append((cell["axes"], read_result(file)))
        else:
            missing.append(axes_text(cell["axes"]))
    return Report(manifest["title"], folder, make_sections(results), manifest["published"], missing)


def _read_manifest(path: Path) -> dict[str, Any]:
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
    """Return axes for results that came from no grid: their plugins, and every detail in which any two differ."""
    all_details = [_details(result) for result in results]
    values: dict[str, set[str]] = {}
    for details in all_details:
        for name, value in details.items():
            values.setdefault(name, set()).add(repr(value))

    all_axes: list[Axes] = []
    for result, details in zip(results, all_details, strict=True):
        varying = {name: value for name, value in details.items() if len(values[name]) > 1}
        all_axes.append({"plugins": result["config"]["plugins"], **varying})
    return all_axes


def _details(result: Result) -> dict[str, Any]:
    """Return all that can tell two runs of the same plugins on the same data apart."""
    config = result["config"]
    details = recorded_settings(result, Role.COMPUTATION)
    for member in config["members"]:
        for name, value in member["options"].items():
            details[f"{member['alias']}.{name}"] = value
    for alias, backbone in config["backbones"].items():
        details[f"{alias}.sha256"] = (backbone["sha256"] or "")[:_DIGEST_LENGTH_IN_LABELS]
    return details
