"""A result: the content of `result.json`, and its form as tables for people."""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._errors import FscilError
from ._files import read_text
from ._metrics import FINAL
from ._terminal import Table, render

FORMAT = 1

_BY_SESSION = ("accuracy", "base", "novel", "harmonic", "weighted", "novel_only")


def number(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 2) + 0:.2f}"


def spread(summary: Mapping[str, Any]) -> str:
    """What follows a mean: its interval's half-width, or nothing for one run."""
    if summary["low"] is None:
        return ""
    return "no variation" if summary["low"] == summary["high"] else f"± {summary['high'] - summary['mean']:.2f}"


def mean_of(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return statistics.fmean(present) if present else None


def _session_table(runs: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        [
            str(index),
            str(session["classes"]),
            *(number(mean_of(run["sessions"][index][key] for run in runs)) for key in _BY_SESSION),
            number(mean_of(run["session_accuracy"][index] for run in runs)),
        ]
        for index, session in enumerate(runs[0]["sessions"])
    ]
    return Table(["session", "classes", *_BY_SESSION, "at end"], rows, text_columns=0)


class Result(dict[str, Any]):
    """A benchmark's result: a dict in the format of `result.json`, which prints as tables."""

    def __repr__(self) -> str:
        config, runs, summary = self["config"], self["runs"], self["summary"]
        several = len(runs) > 1
        heading = (
            f"{config['plugins']} on {config['dataset']}: {config['base']} base classes, then {config['sessions']} "
            f"sessions of {config['ways']} with {config['shots']} shots" + (f"; means of {len(runs)} runs" * several)
        )
        weights = [f"{alias}: {backbone['weights']}" for alias, backbone in config["backbones"].items()]
        rows = [[key, number(summary[key]["mean"]), *[spread(summary[key])] * several] for key in FINAL]
        final = Table(["final", "%", *["95% interval"] * several], rows)
        notes = [f"Note: {note}" for note in self["notes"]]
        return render(heading, *weights, "", _session_table(runs), "", final, *notes)


def read_result(path: Path) -> Result:
    try:
        result = Result(json.loads(read_text(path)))
        version = result["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise FscilError(f"{path} is cut off or is no result file. Run it again.") from error
    if version != FORMAT:
        raise FscilError(f"{path} has the result format {version}, and this fscil reads {FORMAT}. Upgrade fscil.")
    if missing := {"config", "notes", "summary", "runs"} - result.keys():
        raise FscilError(f"{path} is no result file: it lacks {', '.join(sorted(missing))}.")
    return result
