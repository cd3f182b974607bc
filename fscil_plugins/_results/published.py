"""Published figures, which a grid file gives under `[published.DATASET]` to stand beside the measured ones."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._common.errors import FscilError, listing
from .metrics import FINAL_METRICS
from .sections import Section

# A table may state its protocol by these keys.
_SIZES = ("base", "ways", "shots", "base_shots")
_USUAL_SIZES = {"shots": 5, "base_shots": None}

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
            if (label == "source" and isinstance(row, str)) or (label in _SIZES and type(row) is int):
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


@attrs.frozen
class Placement:
    """Where published figures stand.

    Attributes:
        rows: for each section, the rows of its own protocol, with only those figures that are of its sessions.
        left_out: for each section, why other rows for its data aren't there.
        notes: on the tables that are for no section's data.
    """

    rows: Mapping[Section, list[PublishedRow]]
    left_out: Mapping[Section, list[str]]
    notes: list[str]


def keys_for(data: Mapping[str, Any], name: str) -> list[str]:
    """Return what a table of published figures may call some data: by its name, its protocol or its file."""
    path = Path(data["dataset"])
    return [key for key in (name, data["protocol"], data["dataset"], path.name, path.stem) if key]


def note_on_unused(keys: Sequence[str], known: Sequence[str]) -> list[str]:
    if unused := [key for key in dict.fromkeys(keys) if key not in known]:
        hint = registry.suggest(unused[0], known)
        return [f"No results are on {listing(unused)}, whose published figures are left out. {hint}"]
    return []


def place_published(all_tables: Sequence[Mapping[str, Any]], sections: Sequence[Section]) -> Placement:
    """`all_tables` has each grid's `[published]`. Validation gets no rows, since published figures are from tests."""
    keys = {section: keys_for(section.data, section.name) for section in sections}
    tables = [(key, table) for published in all_tables for key, table in published.items()]
    known = list(dict.fromkeys(key for some in keys.values() for key in some))
    placement = Placement(
        rows={section: [] for section in sections},
        left_out={section: [] for section in sections},
        notes=note_on_unused([key for key, _ in tables], known),
    )
    for key, table in tables:
        tested = [section for section in sections if key in keys[section] and not section.data["validate"]]
        for section in tested:
            _place(table, section, tested, placement.rows[section], placement.left_out[section])
    return placement


def _place(
    table: Mapping[str, Any], section: Section, alike: Sequence[Section], rows: list[PublishedRow], notes: list[str]
) -> None:
    sizes = {**_USUAL_SIZES, **(section.config["standard"] or {})}
    sizes |= {name: table[name] for name in _SIZES if isinstance(table.get(name), int)}
    if others := [name for name in sizes if sizes[name] != section.data[name]]:
        stated = listing(f"{name}={sizes[name] or 'all'}" for name in others)
        notes.append(f"The published figures are for {stated}, and are left out.")
        return
    if unclear := [name for name in _SIZES if name not in sizes and len({one.data[name] for one in alike}) > 1]:
        notes.append(f"The published figures don't state their {listing(unclear)}, and are left out.")
        return
    shared_source = table["source"] if isinstance(table.get("source"), str) else ""
    unfit = []
    for label, entry in table.items():
        if isinstance(entry, dict) and all(row.label != label for row in rows):
            row = _row(label, entry, shared_source, section.data["sessions"], section.config["full_sessions"])
            rows += [row] if row else []
            unfit += [] if row else [label]
    if unfit:
        notes.append(f"These published rows have another number of sessions, and are left out: {listing(unfit)}.")


def _row(label: str, entry: Mapping[str, Any], source: str, sessions: int, full_sessions: int) -> PublishedRow | None:
    """A run that stops early has the first sessions of a published curve, but none of its final figures."""
    curve = entry.get("sessions", [])
    if len(curve) not in (0, 1 + full_sessions) or (not curve and sessions != full_sessions):
        return None
    curve = curve[: 1 + sessions]
    figures = {"last": curve[-1], "average": statistics.fmean(curve), "drop": curve[0] - curve[-1]} if curve else {}
    if sessions == full_sessions:
        figures |= {metric: entry[metric] for metric in FINAL_METRICS if metric in entry}
    return PublishedRow(label, figures, curve, entry.get("source", source))
