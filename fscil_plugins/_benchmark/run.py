"""Runs one benchmark from its settings to its result, for Python and for the command line."""

import copy
import json
import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from loguru import logger

from .._common.conversion import as_path
from .._common.errors import FscilError
from .._common.files import check_writable, write_text
from .._common.settings import Settings, names_plugins, override, setting_name
from .._common.terminal import csv_text
from .._data.python_inputs import read_train_and_test
from .._engine.networks.weights_export import check_weights_export
from .._plugins.selection import Plugins
from .._results import metrics
from .._results.collect import report_files
from .._results.result import RESULT_FORMAT, Result
from .config_file import read_config
from .job import Job, applicable_options, prepare
from .sessions import SeedRun, run_seed
from .shared_work import SharedWork, selection_of


def run(
    plugins: Plugins | None = None,
    *,
    dataset: str | os.PathLike[str] | tuple[Any, Any] | None = None,
    options: Mapping[str, object] | None = None,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    export_weights: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Run a benchmark, as `fscil run` does.

    Args:
        plugins: a comma-separated string, or a list of names, plugin classes and plugin objects.
        dataset: a name, a folder, a features file, or a pair `(train, test)` of anything that `fit` takes.
        options: the plugins' options, by `ALIAS.OPTION`.
        config: a TOML file of settings. The other arguments override it.
        out: a folder for `result.json`, `predictions.csv` and the report.
        export_weights: a `.pth` file for the trained network and its head, which the trainer `checkpoint` loads.
        **settings: any other setting of `fscil run`, such as `preset`, `base`, `ways`, `seeds` or `fresh`.
    """
    data = None
    if isinstance(dataset, tuple):
        data = read_train_and_test(*dataset)
        dataset = "in memory"
    arguments = {"plugins": plugins, "dataset": dataset, "set": options, **settings}
    given = {setting_name(key): value for key, value in arguments.items() if value is not None}
    merged = _merge_settings(read_config(Path(config)) if config else {}, given)
    if out:
        check_writable(Path(out, "result.json"), Path(out, "predictions.csv"), *report_files(Path(out)))

    with SharedWork() as shared:
        job = prepare(merged, shared, data=data)
        for branch in job.branches:
            logger.info("{} uses {} at {} px", branch.alias, branch.weights.source, branch.preprocessing.size)
        weights_file = as_path(export_weights) if export_weights else None
        if weights_file:
            _check_export(weights_file, job)
        seed_runs = [run_seed([job], seed, weights_file)[0] for seed in job.splits]
    result = make_result(job, seed_runs)
    if out:
        _write_outputs(Path(out), result, seed_runs)
    return result


def make_result(job: Job, seed_runs: Sequence[SeedRun]) -> Result:
    """Assemble a job's result, and show it to the job's observers."""
    tuning = job.tuned.for_run() if job.tuned else {}
    runs = [seed_run.record | tuning for seed_run in seed_runs]
    notes = job.notes()
    for seed_run in seed_runs:
        notes += seed_run.notes
    edited_files = [str(path) for member in job.composition.members for path in member.edited_files()]
    for path in edited_files:
        notes.append(f"{path} was edited during the run, so the figures may be of either version.")
    result = Result(
        format=RESULT_FORMAT,
        config=job.as_json() | {"edited_files": edited_files},
        environment=_environment(job, seed_runs),
        notes=list(dict.fromkeys(notes)),
        summary=metrics.summarise(runs),
        runs=runs,
    )
    if job.is_trial:  # A grid may keep thousands, and reads only their final figures.
        return Result(result, runs=[{key: run[key] for key in ("seed", "split", "final")} for run in runs])
    for observer in job.composition.observers:
        try:
            observer.call("on_result", result=copy.deepcopy(dict(result)))
        except FscilError as error:  # An observer changes nothing, so its failure mustn't cost the result.
            logger.warning("{}", error)
    return result


def _check_export(weights_file: Path, job: Job) -> None:
    if len(job.splits) > 1:
        raise FscilError("Each seed trains its own network, and a file of weights holds one. Give one seed.")
    check_weights_export(weights_file, job.branches)


def _merge_settings(from_file: dict[str, Any], given: Mapping[str, Any]) -> Settings:
    if names_plugins(from_file) and names_plugins(given):
        # The file's plugins are replaced, so its options for those that are gone are no mistake.
        merged = Settings(**override(from_file, given))
        applicable = applicable_options(merged, selection_of(merged, on_images=True))
        from_file = from_file | {"set": {key: value for key, value in from_file["set"].items() if key in applicable}}
    return Settings(**override(from_file, given))


def _environment(job: Job, seed_runs: Sequence[SeedRun]) -> dict[str, Any]:
    device = job.hardware.device
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "fscil": metadata.version("fscil-plugins"),
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else job.hardware.name,
        "threads": torch.get_num_threads(),
        "encoded_images": sum(seed_run.encoded_images for seed_run in seed_runs),
        "trained_backbones": sum(seed_run.trained_backbones for seed_run in seed_runs),
    }


def _write_outputs(folder: Path, result: Result, seed_runs: Sequence[SeedRun]) -> None:
    from .._results.report import remove_report, write_report  # Only a run with `out` needs Matplotlib.

    # A kill mustn't leave an earlier run's report beside this one's result.
    remove_report(folder)
    (folder / "predictions.csv").unlink(missing_ok=True)
    write_text(folder / "result.json", json.dumps(result))
    rows: list[Sequence[object]] = [("seed", "item", "class", "predicted")]
    for seed_run in seed_runs:
        rows += [(seed_run.record["seed"], *prediction) for prediction in seed_run.predictions]
    write_text(folder / "predictions.csv", csv_text(rows))
    write_report(folder, result)
