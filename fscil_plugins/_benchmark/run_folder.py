"""The folder in which `fscil run --out` keeps one result, with its predictions and its report."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from .._common.errors import FscilError
from .._common.outputs import Outputs
from .._common.terminal import csv_text
from .._results.folders import outputs_in, report_files
from .._results.manifest import MANIFEST
from .._results.provenance import Config
from .._results.result import RESULT_FILE, Result, read_result
from .._results.same_work import difference_of_work
from .made_with import earlier_records
from .sessions import SeedRun

_PREDICTIONS = "predictions.csv"


@attrs.frozen
class RunFolder:
    """A folder, and the texts that it keeps of how the run was made."""

    outputs: Outputs
    records: Mapping[str, str]

    @classmethod
    def checked(cls, path: Path, config: Config, records: Mapping[str, str], force: bool) -> "RunFolder":
        """Return the folder for the run of this `config`, unless it holds other work. Edited code is the same work."""
        if (path / MANIFEST).exists():
            raise FscilError(f"{path} holds a grid. Give this run a folder of its own.")
        outputs = outputs_in(path, force)
        outputs.check([RESULT_FILE, _PREDICTIONS, *records, *report_files(path, tunes=False)])
        is_taken = (path / RESULT_FILE).exists() and not force
        if is_taken and (difference := difference_of_work(read_result(path / RESULT_FILE)["config"], config)):
            raise FscilError(
                f"{path} holds the result of another run: {difference}. Choose another folder, or use --force."
            )
        return cls(outputs, records)

    def write(self, result: Result, seed_runs: Sequence[SeedRun]) -> None:
        from .._results.report import write_report  # Only a run with `out` needs Matplotlib.

        rows: list[Sequence[object]] = [("seed", "item", "class", "predicted")]
        for seed_run in seed_runs:
            rows += [(seed_run.record["seed"], *prediction) for prediction in seed_run.predictions]
        texts = {RESULT_FILE: json.dumps(result), _PREDICTIONS: csv_text(rows), **self.records}
        # A kill mustn't leave an earlier run's report beside this one's result.
        self.outputs.write(texts, outdated=[*report_files(self.outputs.folder), *earlier_records(self.outputs)])
        write_report(self.outputs, result)
