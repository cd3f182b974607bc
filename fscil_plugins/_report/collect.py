"""Reads a folder's results into sections that each hold one way of dividing one data set."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._errors import FscilError
from .._files import content_key, read_text
from .._metrics import interval
from .._result import FORMAT, Result, read_result

MANIFEST = "grid.json"

_OF_THE_DATA = (
    *("dataset", "root", "protocol", "index_list", "base", "ways", "shots", "sessions"),
    *("base_shots", "draw", "class_order", "skip_damaged"),
)
_NAMING = ("plugins", "preset", "classifiers")


@attrs.frozen
class Row:
    """One method in one section, with its runs by seed."""

    label: str
    axes: Mapping[str, Any]
    config: Mapping[str, Any]
    runs: dict[int, Mapping[str, Any]] = attrs.field(factory=dict)

    def summary(self, key: str) -> dict[str, Any]:
        return interval([run["final"][key] for run in self.runs.values()])


@attrs.define
class Section:
    """All its rows have the same split for the same seed."""

    data: Mapping[str, Any]
    title: str = ""
    rows: dict[str, Row] = attrs.field(factory=dict)
    splits: dict[int, str] = attrs.field(factory=dict)
    notes: dict[str, None] = attrs.field(factory=dict)


@attrs.frozen
class Report:
    title: str
    folder: Path
    sections: list[Section]
    published: Mapping[str, Any]
    missing: list[str]


def axes_text(axes: Mapping[str, Any]) -> str:
    shown = {axis: value for axis, value in axes.items() if value is not None}
    return " ".join(str(value) if axis in _NAMING else f"{axis}={value}" for axis, value in shown.items())


def _implied_axes(results: Sequence[Result]) -> list[dict[str, Any]]:
    """For runs that came from no grid: their plugins, and whatever else tells runs of the same plugins apart."""
    details = [
        {"precision": result["config"]["precision"]}
        | {f"{m['alias']}.{key}": value for m in result["config"]["members"] for key, value in m["options"].items()}
        | {f"{alias}.sha256": (b["sha256"] or "")[:8] for alias, b in result["config"]["backbones"].items()}
        for result in results
    ]
    pairs = {(key, repr(value)) for detail in details for key, value in detail.items()}
    varying = {key for key, count in collections.Counter(key for key, _ in pairs).items() if count > 1}
    return [
        {"plugins": result["config"]["plugins"]} | {key: value for key, value in detail.items() if key in varying}
        for result, detail in zip(results, details, strict=True)
    ]


def _sections(entries: Sequence[tuple[Mapping[str, Any], Result]]) -> list[Section]:
    sections: dict[str, list[Section]] = {}
    for axes, result in entries:
        config = result["config"]
        data, splits = {key: config[key] for key in _OF_THE_DATA}, {run["seed"]: run["split"] for run in result["runs"]}
        alike = sections.setdefault(content_key(data), [])
        section = next((s for s in alike if all(s.splits.get(seed, key) == key for seed, key in splits.items())), None)
        if section is None:
            alike.append(section := Section(data))
        section.splits |= splits
        section.notes |= dict.fromkeys(result["notes"])
        label = axes_text({a: v for a, v in axes.items() if a not in (*_OF_THE_DATA, "seed")}) or config["plugins"]
        row = section.rows.setdefault(label, Row(label, {a: v for a, v in axes.items() if a != "seed"}, config))
        row.runs.update((run["seed"], run) for run in result["runs"])
    flat = [section for alike in sections.values() for section in alike]
    for section in flat:
        section.title = _title(section, flat)
    return flat


def _title(section: Section, others: Sequence[Section]) -> str:
    data = section.data
    names = {
        other.data["dataset"] for other in others if Path(other.data["dataset"]).name == Path(data["dataset"]).name
    }
    name = Path(data["dataset"]).name if len(names) == 1 else data["dataset"]
    title = f"{name}: {data['base']} base classes + {data['sessions']} sessions of {data['ways']}, {data['shots']}-shot"
    for key in ("root", "protocol", "index_list", "base_shots", "draw", "class_order", "skip_damaged"):
        if any(other.data[key] != data[key] for other in others) and data[key] is not None:
            title += f", {key}={data[key]}"
    if sum(other.data == data for other in others) > 1:
        title += f", split {next(iter(section.splits.values()))}"
    return title


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise FscilError(f"{path} is damaged. Run the grid again: its finished cells are kept.") from error
    if manifest.get("format") != FORMAT:
        raise FscilError(f"{path} has the format {manifest.get('format')}, and this fscil reads {FORMAT}.")
    return manifest


def collect(folder: Path, only: Result | None = None) -> Report:
    """One result, a grid's cells, or else every `result.json` under the folder."""
    if only is None and (folder / MANIFEST).exists():
        manifest = _read_manifest(folder / MANIFEST)
        done = [cell for cell in manifest["cells"] if (folder / cell["file"]).exists()]
        missing = [axes_text(cell["axes"]) for cell in manifest["cells"] if not (folder / cell["file"]).exists()]
        entries = [(cell["axes"], read_result(folder / cell["file"])) for cell in done]
        report = Report(manifest["title"], folder, _sections(entries), manifest["published"], missing)
    else:
        results = [only] if only else [read_result(path) for path in sorted(folder.rglob("result.json"))]
        sections = _sections(list(zip(_implied_axes(results), results, strict=True)))
        report = Report(folder.resolve().name, folder, sections, {}, [])
    if not report.sections:
        raise FscilError(f"{folder} holds no results. `fscil run --out` and `fscil grid --out` write them.")
    return report
