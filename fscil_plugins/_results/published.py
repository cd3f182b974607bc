"""Published figures, which a grid file gives under `[published.DATASET]` to stand beside the measured ones."""

import math
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._common.errors import FscilError
from .metrics import FINAL_METRICS

_ROW_KEYS = (*FINAL_METRICS, "sessions", "source")
_EXAMPLE = 'cec = { sessions = [73.1, 68.9, 65.3], source = "Zhang et al., 2021" }'


@attrs.frozen
class PublishedRow:
    """One method's published figures.

    Attributes:
        label: its key in the grid file.
        figures: its final metrics, of which `last`, `average` and `drop` may be derived from `sessions`.
        sessions: its accuracy after each session. It is empty if the file doesn't give them.
        source: where the figures were published, or "" if the file doesn't say.
    """

    label: str
    figures: Mapping[str, float]
    sessions: list[float]
    source: str


def check_published(table: object) -> dict[str, Any]:
    """Return the `[published]` table of a grid file, or say what is wrong with it."""
    if not isinstance(table, dict) or not all(isinstance(rows, dict) for rows in table.values()):
        raise FscilError(f"Published figures go under [published.DATASET], in rows like {_EXAMPLE}.")
    for dataset, rows in table.items():
        for label, row in rows.items():
            if label == "source" and isinstance(row, str):
                continue
            if problem := _problem_of(row):
                raise FscilError(f"[published.DATASET] takes rows like {_EXAMPLE}. '{label}' of '{dataset}' {problem}")
    return table


def _problem_of(row: object) -> str | None:
    if not isinstance(row, dict):
        return "is no such row."
    for key, value in row.items():
        if key not in _ROW_KEYS:
            hint = "Put a name with dots in quotes." if isinstance(value, dict) else registry.suggest(key, _ROW_KEYS)
            return f"has the unknown key '{key}'. {hint}"
        if key == "source" and not isinstance(value, str):
            return "has a source that is no text."
        if key == "sessions" and not (isinstance(value, list) and len(value) > 1 and all(map(_is_percentage, value))):
            return "must have two or more numbers from 0 to 100 as its sessions."
        if key in FINAL_METRICS and not _is_number(value):
            return f"has {key} = {value!r}, which is no number."
    return None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_percentage(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 100


def published_rows(published: Mapping[str, Any], data: Mapping[str, Any]) -> list[PublishedRow]:
    """Return the rows for a section's data, which a grid file names by its protocol, its data set or its file.

    Validation gets none, since published figures are from test data.
    """
    path = Path(data["dataset"])
    key = next((key for key in (data["protocol"], data["dataset"], path.name, path.stem) if key in published), None)
    if key is None or data["validate"]:
        return []
    table = published[key]
    shared_source = table["source"] if isinstance(table.get("source"), str) else ""
    return [_row(label, row, shared_source) for label, row in table.items() if isinstance(row, dict)]


def _row(label: str, row: Mapping[str, Any], shared_source: str) -> PublishedRow:
    figures = {}
    if sessions := row.get("sessions", []):
        figures = {"last": sessions[-1], "average": statistics.fmean(sessions), "drop": sessions[0] - sessions[-1]}
    figures |= {metric: row[metric] for metric in FINAL_METRICS if metric in row}
    return PublishedRow(label, figures, sessions, row.get("source", shared_source))
