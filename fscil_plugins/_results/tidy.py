"""The one table of figures that a report is made from, with a row for each run, session and metric."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit  # Student's distribution, without the second that `scipy.stats` takes.

from .._common.settings import Role
from .metrics import UPPER_QUANTILE
from .provenance import options_of_datasets, options_of_plugins, recorded_settings
from .sections import FINAL, MethodRuns, Section, Summary

# The metric of a session that gives the accuracy on its own classes after the last session.
AT_END = "at_end"

_NOT_METRICS = ("session", "classes")

# Differences of equal counts of images can differ in a float's last digits, which is no variation.
_DECIMALS_OF_GAPS = 10


class Tidy:
    """The figures of some sections.

    Attributes:
        methods: the methods of all sections. The column `row` is an index into these.
        runs: a row for each run, with its section, its method, and a column for each setting and option.
        figures: the columns `run`, `session`, `metric` and `value`, and those of `runs` that group them. A final
            metric has the session `FINAL`.
    """

    def __init__(self, sections: Sequence[Section]) -> None:
        self.methods: list[MethodRuns] = []
        runs: list[dict[str, Any]] = []
        figures: list[tuple[int, int, str, float]] = []
        for number, section in enumerate(sections):
            for method in section.methods.values():
                for draw, run in method.runs.items():
                    figures += [(len(runs), *figure) for figure in _figures_of(run)]
                    keys = {"section": number, "row": len(self.methods), "paired_by": str(draw)}
                    runs.append(keys | {"forced": run["forced_shots"]} | _choices_of(method.configs[draw], run))
                self.methods.append(method)
        self.runs = pd.DataFrame(runs, dtype=object)
        keys_of_runs = self.runs[["section", "row", "paired_by", "forced"]].infer_objects()
        self.figures = pd.DataFrame(figures, columns=["run", "session", "metric", "value"]).join(keys_of_runs, on="run")

    def summaries(self, spread: str) -> Iterator[tuple[MethodRuns, dict[tuple[str, int], Summary]]]:
        """Yield each method's summaries by metric and session. A metric that one of its runs lacks has none."""
        by_row: dict[int, dict[tuple[str, int], Summary]] = {row: {} for row in range(len(self.methods))}
        for (row, metric, session), summary in _summarised(self.figures, ["row", "metric", "session"], spread):
            if summary["runs"] == len(self.methods[row].runs):
                by_row[row][metric, session] = summary
        return ((self.methods[row], summaries) for row, summaries in by_row.items())

    def gaps(self, baselines: Sequence[MethodRuns], spread: str) -> dict[MethodRuns, dict[str, Summary]]:
        """Return each other method's final figures minus those of its section's baseline, paired by draw."""
        finals = self.figures[self.figures["session"] == FINAL]
        is_baseline = finals["row"].isin([self.methods.index(baseline) for baseline in baselines])
        keys = ["section", "paired_by", "metric"]
        subtrahends = finals.loc[is_baseline, [*keys, "value"]].rename(columns={"value": "baseline"})
        pairs = finals[~is_baseline].merge(subtrahends, on=keys)
        pairs["value"] = (pairs["value"] - pairs["baseline"]).round(_DECIMALS_OF_GAPS)
        gaps: dict[MethodRuns, dict[str, Summary]] = {}
        for (row, metric), summary in _summarised(pairs, ["row", "metric"], spread):
            gaps.setdefault(self.methods[row], {})[metric] = summary
        return gaps


def _figures_of(run: Mapping[str, Any]) -> Iterator[tuple[int, str, float]]:
    for session, figures in enumerate(run["sessions"]):
        for metric, value in figures.items():
            if value is not None and metric not in _NOT_METRICS:
                yield session, metric, value
        yield session, AT_END, run["session_accuracy"][session]
    yield from ((FINAL, metric, value) for metric, value in run["final"].items())


def _choices_of(config: Mapping[str, Any], run: Mapping[str, Any]) -> dict[str, Any]:
    settings = recorded_settings(config, Role.DATA) | recorded_settings(config, Role.COMPUTATION)
    options = options_of_plugins(config) | options_of_datasets(config)
    return {"seed": run["seed"], "plugins": config["plugins"], **settings, **options}


def _summarised(figures: pd.DataFrame, keys: list[str], spread: str) -> Iterator[tuple[Any, Summary]]:
    """Yield each group's key and summary. Equal values have no spread if their random draws could never differ."""
    groups = figures.groupby(keys, sort=False)
    table = groups["value"].agg(["mean", "std", "count", "min", "max"]).rename(columns={"count": "runs"})
    is_constant = table["min"] == table["max"]
    table["mean"] = table["mean"].mask(is_constant, table["min"])
    table["std"] = table["std"].mask(is_constant, 0).mask((table["runs"] == 1) | (is_constant & groups["forced"].all()))
    standard_error = table["std"] / np.sqrt(table["runs"])
    half_width = standard_error * stdtrit(table["runs"] - 1, UPPER_QUANTILE)
    table["low"], table["high"] = table["mean"] - half_width, table["mean"] + half_width
    table["spread"] = table["std"] if spread == "std" else half_width
    table["p"] = 2 * stdtr(table["runs"] - 1, -(table["mean"] / standard_error.mask(is_constant)).abs())
    records = table.drop(columns=["min", "max"]).astype(object)
    return iter(records.where(records.notna(), None).to_dict("index").items())
