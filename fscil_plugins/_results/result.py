"""A result, which is the content of `result.json`, and its form as tables for the terminal."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._common.errors import FscilError
from .._common.files import read_text
from .._common.terminal import TextTable, render
from .metrics import SESSION_METRICS
from .migration import upgraded_result

RESULT_FORMAT = 1
RESULT_FILE = "result.json"

_REQUIRED_KEYS = {"config", "notes", "summary", "runs"}


class Result(dict[str, Any]):
    """A benchmark's result. It is a dict in the format of `result.json`, and it prints as tables."""

    def __repr__(self) -> str:
        weights = [f"{alias}: {backbone['weights']}" for alias, backbone in self["config"]["backbones"].items()]
        notes = [f"Note: {note}" for note in self["notes"]]
        return render(_heading(self), *weights, "", _session_table(self), "", _final_table(self), *notes)


def read_result(path: Path) -> Result:
    try:
        result = Result(json.loads(read_text(path)))
        version = result["format"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise FscilError(f"{path} is cut off or is no result file. Run it again.") from error
    if version != RESULT_FORMAT:
        raise FscilError(
            f"{path} has the result format {version}, and this fscil reads {RESULT_FORMAT}. Upgrade fscil."
        )
    if missing := _REQUIRED_KEYS - result.keys():
        raise FscilError(f"{path} is no result file: it lacks {', '.join(sorted(missing))}.")
    try:
        return Result(upgraded_result(result))
    except (TypeError, KeyError, AttributeError) as error:
        raise FscilError(f"{path} is incomplete or not fscil's: {error!r}.") from error


def format_figure(value: float | None) -> str:
    """Return a figure with two decimals, or a dash if there is none."""
    return "-" if value is None else f"{value:z.2f}"  # The z turns -0.00 into 0.00.


def format_spread(interval: Mapping[str, Any]) -> str:
    """Return what follows a mean: the half-width of its interval, or nothing if there was only one run."""
    if interval["low"] is None:
        return ""
    if interval["low"] == interval["high"]:
        return "no variation"
    return f"± {interval['high'] - interval['mean']:.2f}"


def _heading(result: Result) -> str:
    config = result["config"]
    data = " + ".join(filter(None, [config["dataset"], config["novel_dataset"]]))
    heading = (
        f"{config['plugins']} on {data}: {config['base']} base classes, then {config['sessions']} "
        f"sessions of {config['ways']} with {config['shots']} shots"
    )
    if config["validate"]:
        heading = f"Validation of {heading}"
    if len(result["runs"]) > 1:
        heading += f"; means of {len(result['runs'])} runs"
    return heading


def _session_table(result: Result) -> TextTable:
    runs = result["runs"]
    metrics = [*SESSION_METRICS, *result["config"]["metrics"]]
    rows = []
    for index, session in enumerate(runs[0]["sessions"]):
        means = [_mean_text([run["sessions"][index][metric] for run in runs]) for metric in metrics]
        at_end = _mean_text([run["session_accuracy"][index] for run in runs])
        rows.append([str(index), str(session["classes"]), *means, at_end])
    return TextTable(["session", "classes", *metrics, "at end"], rows, left_aligned=0)


def _mean_text(values: Sequence[float | None]) -> str:
    present = [value for value in values if value is not None]
    return format_figure(statistics.fmean(present) if present else None)


def _final_table(result: Result) -> TextTable:
    has_intervals = len(result["runs"]) > 1
    rows = []
    for metric, interval in result["summary"].items():
        row = [metric, format_figure(interval["mean"])]
        if has_intervals:
            row.append(format_spread(interval))
        rows.append(row)
    return TextTable(["final", "%", "95% interval"] if has_intervals else ["final", "%"], rows)
