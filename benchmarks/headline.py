"""Runs the experiments of headline.toml in order, within a time budget, and prints each figure by the published one.

Run it again to go on. A finished experiment is skipped, and a stopped training resumes from its checkpoint.
"""

import argparse
import json
import math
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from fscil_plugins._benchmark.job import prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._common.errors import USER_ERRORS
from fscil_plugins._common.settings import Settings
from fscil_plugins._common.terminal import TextTable, render

# These are shown where nothing is published.
USUAL_FIGURES = ("last", "average")

FINISHED = "finished"
NOT_REACHED = "not reached"
OUT_OF_TIME = "stopped, and will resume"
READY = "ready"
FAILED = "failed"


class Experiment(NamedTuple):
    """One method on one data set. `settings` are those of `fscil run`."""

    method: str
    dataset: str
    settings: dict[str, Any]
    published: dict[str, float]
    folder: Path

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset}"

    def command(self) -> list[str]:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items() if name != "set"]
        options = [f"--set={name}={value}" for name, value in self.settings.get("set", {}).items()]
        return [sys.executable, "-m", "fscil_plugins", "run", *flags, *options, f"--out={self.folder}"]

    def result(self) -> dict[str, Any] | None:
        file = self.folder / "result.json"
        return json.loads(file.read_text("utf-8")) if file.exists() else None


def read_experiments(options: argparse.Namespace) -> list[Experiment]:
    experiments = []
    for entry in tomllib.loads(options.experiments.read_text("utf-8"))["experiment"]:
        for dataset, published in entry["published"].items():
            if copy := options.copy.get(dataset):
                # A copy has other shots or other pixels, so its result mustn't pass for the data set's own.
                name, data = f"{dataset}-copy", {"dataset": copy, "protocol": dataset}
            else:
                name, data = dataset, {"dataset": dataset} | ({"root": options.root} if options.root else {})
            folder = options.out / f"{entry['name']}-{name}"
            settings = entry["run"] | data | {"device": options.device}
            experiments.append(Experiment(entry["name"], name, settings, published, folder))
    return experiments


def chosen(experiments: list[Experiment], names: list[str]) -> list[Experiment]:
    """Return the experiments of the named methods on the named data sets. Naming none of either takes all."""
    methods = {one.method for one in experiments}
    datasets = {one.dataset.removesuffix("-copy") for one in experiments}
    if unknown := set(names) - methods - datasets:
        sys.exit(f"There is no {', '.join(sorted(unknown))}. Choose from: {', '.join(sorted(methods | datasets))}.")
    methods, datasets = (known.intersection(names) or known for known in (methods, datasets))
    return [one for one in experiments if one.method in methods and one.dataset.removesuffix("-copy") in datasets]


def make_ready(experiment: Experiment) -> str:
    """Check an experiment's settings and data, download what it needs, and return its state."""
    try:
        with SharedWork() as shared:
            prepare(Settings(**experiment.settings), shared)
    except USER_ERRORS as error:
        print(f"{experiment} can't run: {error}", file=sys.stderr)
        return FAILED
    return READY


def run(experiment: Experiment, seconds: float) -> str:
    """Run an experiment for at most this long, and return its state. Its log goes beside its folder."""
    if experiment.result():
        return FINISHED
    if seconds <= 0:
        return NOT_REACHED
    log = experiment.folder.with_name(f"{experiment.folder.name}.log")
    print(f"Running {experiment}. Its log is {log}", file=sys.stderr)
    log.parent.mkdir(parents=True, exist_ok=True)
    timeout = None if math.isinf(seconds) else seconds
    with log.open("ab") as stream:
        try:
            status = subprocess.run(experiment.command(), stdout=stream, stderr=stream, timeout=timeout).returncode
        except subprocess.TimeoutExpired:
            return OUT_OF_TIME
    if status == 0:
        return FINISHED
    last_line = log.read_text("utf-8", errors="replace").strip().rpartition("\n")[2]
    print(f"{experiment} ended with the status {status}. Its last line: {last_line}", file=sys.stderr)
    return FAILED


def rows_of(experiment: Experiment, state: str) -> list[list[str]]:
    result = experiment.result()
    if result:
        state = f"{FINISHED} on {result['environment']['device']}, in {result['config']['precision']}"
    rows = []
    for figure in experiment.published or USUAL_FIGURES:
        ours = result["summary"][figure]["mean"] if result else None
        published = experiment.published.get(figure)
        gap = "-" if ours is None or published is None else f"{ours - published:+.2f}"
        numbers = ["-" if number is None else f"{number:.2f}" for number in (ours, published)]
        rows.append([experiment.method, experiment.dataset, figure, *numbers, gap, "" if rows else state])
    return rows


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="some methods, some data sets, or both")
    parser.add_argument("--minutes", type=float, default=math.inf, help="the time budget. 0 only prints the table")
    parser.add_argument("--download", action="store_true", help="only check each, and fetch its data and weights")
    parser.add_argument("--out", type=Path, default=Path("results/headline"), help="the folder of the results")
    parser.add_argument("--root", help="the folder that holds the data sets. By default it is in the cache")
    parser.add_argument("--copy", action="append", default=[], metavar="DATASET=FOLDER", help="a folder copy of one")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--experiments", type=Path, default=Path(__file__).with_suffix(".toml"), metavar="FILE.toml")
    options = parser.parse_args()
    if not all("=" in copy for copy in options.copy):
        parser.error("--copy takes DATASET=FOLDER")
    options.copy = dict(copy.split("=", 1) for copy in options.copy)
    return options


def main() -> None:
    options = parse_options()
    deadline = time.monotonic() + 60 * options.minutes
    experiments = read_experiments(options)
    chosen(experiments, list(options.copy))  # This refuses a copy of an unknown data set.
    states = [
        (one, make_ready(one) if options.download else run(one, deadline - time.monotonic()))
        for one in chosen(experiments, options.only)
    ]
    rows = [row for one, state in states for row in rows_of(one, state)]
    header = ["method", "data set", "figure", "ours", "published", "gap", "state"]
    print(render(TextTable(header, rows, left_aligned=len(header))))
    sys.exit(any(state == FAILED for _, state in states))


if __name__ == "__main__":
    main()
