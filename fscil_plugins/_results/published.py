"""Published figures, which a grid file gives under `[published.DATASET]` to stand beside the measured ones."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._common.errors import FscilError, listing
from .._common.references import name_in
from .metrics import FINAL_METRICS
from .provenance import held_out_of
from .sections import Section

# A table may state its protocol by these keys.
_SIZES = ("base", "ways", "shots", "base_shots")
_USUAL_SIZES = {"shots": 5, "base_shots": None}

# Papers print one or two decimals.
_ROUNDING = 0.051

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
        heading: that of the section which it stands beside.
    """

    label: str
    figures: Mapping[str, float]
    sessions: list[float]
    source: str
    heading: str


def check_published(table: object) -> dict[str, Any]:
    """Return the `[published]` table of a grid file, or say what is wrong with it."""
    if not isinstance(table, dict) or not all(isinstance(rows, dict) for rows in table.values()):
        raise FscilError(f"Published figures go under [published.DATASET], in rows like {_EXAMPLE}.")
    for dataset, rows in table.items():
        for label, row in rows.items():
            if (label == "source" and isinstance(row, str)) or _is_size(label, row):
                continue
            if problem := _problem_of(row):
                raise FscilError(f"[published.DATASET] takes rows like {_EXAMPLE}. '{label}' of '{dataset}' {problem}")
    return table


def _is_size(key: str, value: object) -> bool:
    return key in _SIZES and (type(value) is int or (key, value) == ("shots", "all"))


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
        if key in FINAL_METRICS and abs(value) > 100:
            return f"has {key} = {value!r}, which is no percentage."
    if "last" in row and abs(row.get("sessions", [row["last"]])[-1] - row["last"]) > _ROUNDING:
        return f"has last = {row['last']}, but its sessions end with {row['sessions'][-1]}."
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

    rows: dict[Section, list[PublishedRow]]
    left_out: dict[Section, list[str]]
    notes: list[str]


def keys_for(data: Mapping[str, Any], name: str) -> list[str]:
    """Return what a table of published figures may call some data: by its name, its protocol or its file."""
    path = Path(name_in(data["dataset"]))
    return [key for key in (name, data["protocol"], data["dataset"], path.name, path.stem) if key]


def note_on_unused(keys: Sequence[str], known: Sequence[str]) -> list[str]:
    if unused := [key for key in dict.fromkeys(keys) if key not in known]:
        hint = registry.suggest(unused[0], known)
        return [f"No results are on {listing(unused)}, whose published figures are left out. {hint}"]
    return []


def place_published(all_tables: Sequence[Mapping[str, Any]], sections: Sequence[Section]) -> Placement:
    """`all_tables` has each grid's `[published]`. A grid's rows stand only beside the data that it has results on."""
    known = dict.fromkeys(key for one in sections for name, _ in one.published for key in keys_for(one.data, name))
    placement = Placement({}, {}, note_on_unused([key for tables in all_tables for key in tables], list(known)))
    tables_by_section = {section: _tables_for(section) for section in sections}
    for section, tables in tables_by_section.items():
        rows: dict[str, PublishedRow] = {}
        unfit: dict[str, str] = {}
        notes = []
        for table in tables:
            alike = [other for other in sections if table in tables_by_section[other] and not _other_classes(other)]
            for label in [label for label, entry in table.items() if isinstance(entry, dict)]:
                reason = _other_classes(section) or _other_protocol(table, section, alike)
                if reason := reason or _other_sessions(table[label], section):
                    unfit[label] = reason
                elif rows.setdefault(label, row := _row(label, table, section)) != row:
                    notes.append(f"{label} has differing published figures, of which the first are shown.")
        for reason in dict.fromkeys(unfit.values()):
            if labels := [label for label in unfit if unfit[label] == reason and label not in rows]:
                notes.append(f"These published rows {reason}, and are left out: {listing(labels)}.")
        placement.rows[section] = list(rows.values())
        placement.left_out[section] = list(dict.fromkeys(notes))
    return placement


def _tables_for(section: Section) -> list[Mapping[str, Any]]:
    """Validation gets none, since published figures are from tests."""
    if section.data["validate"]:
        return []
    return [tables[key] for name, tables in section.published for key in tables if key in keys_for(section.data, name)]


def _other_classes(section: Section) -> str | None:
    if section.config["two_datasets"]:
        return "are for one data set"
    return "hold out no classes" if held_out_of(section.config) else None


def _other_protocol(table: Mapping[str, Any], section: Section, alike: Sequence[Section]) -> str | None:
    """Say why a table may not be of a section's protocol. `alike` are all the sections whose data it names."""
    sizes = {**_USUAL_SIZES, **(section.config["standard"] or {})}
    sizes |= {name: value for name, value in table.items() if _is_size(name, value)}
    if others := [name for name in sizes if sizes[name] != section.data[name]]:
        return "are for " + listing(f"{name}={sizes[name] or 'all'}" for name in others)
    if unclear := [name for name in _SIZES if name not in sizes and len({one.data[name] for one in alike}) > 1]:
        return f"don't state their {listing(unclear)}"
    return None


def _other_sessions(entry: Mapping[str, Any], section: Section) -> str | None:
    """Final figures without a curve are those of the whole protocol."""
    published_sessions = len(entry["sessions"]) - 1 if "sessions" in entry else section.data["sessions"]
    return None if published_sessions == section.config["full_sessions"] else "have another number of sessions"


def _row(label: str, table: Mapping[str, Any], section: Section) -> PublishedRow:
    """A run that stops early has the first sessions of a published curve, but none of its final figures."""
    entry, sessions = table[label], section.data["sessions"]
    curve = entry.get("sessions", [])[: 1 + sessions]
    figures = {"last": curve[-1], "average": statistics.fmean(curve), "drop": curve[0] - curve[-1]} if curve else {}
    if sessions == section.config["full_sessions"]:
        figures |= {metric: entry[metric] for metric in FINAL_METRICS if metric in entry}
    shared_source = table["source"] if isinstance(table.get("source"), str) else ""
    return PublishedRow(label, figures, curve, entry.get("source", shared_source), section.heading)
