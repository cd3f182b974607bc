"""Runs one benchmark from its settings to its result, for Python and for the command line."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from loguru import logger

from .._common.conversion import as_path
from .._common.digests import digest_of
from .._common.errors import FscilError, WriteError
from .._common.files import check_writable
from .._common.outputs import OutputFile
from .._common.settings import Settings, names_plugins, override, setting_name
from .._data.items import ids_of, marks_of
from .._data.python_inputs import read_train_and_test
from .._engine.engine import Engine
from .._engine.later_training import changing_branches
from .._engine.networks.weights_export import check_weights_export, write_weights
from .._plugins.kinds import Dataset
from .._plugins.selection import Plugins
from .._results import metrics
from .._results.result import RESULT_FILE, RESULT_FORMAT, Result
from .._results.same_work import IN_MEMORY
from .again import is_result, settings_of_result, warn_of_changes
from .branches import choices_in
from .config_file import read_config
from .datasets import reading_of
from .job import Job, applicable_options, prepare
from .made_with import call_of, records_of
from .observing import Observing
from .program_objects import with_names_for_objects
from .run_folder import RunFolder
from .sessions import Reusable, SeedRun, run_seed
from .shared_work import SharedWork, selection_of


def run(
    plugins: Plugins | None = None,
    *,
    dataset: str | os.PathLike[str] | tuple[Any, Any] | Dataset | type[Dataset] | None = None,
    options: Mapping[str, object] | None = None,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    export_weights: str | os.PathLike[str] | None = None,
    force: bool = False,
    **settings: Any,
) -> Result:
    """Run a benchmark, as `fscil run` does.

    Args:
        plugins: a comma-separated string, or a list of names, plugin classes and plugin objects.
        dataset: a name, `FILE.py:Class`, a folder, a label table, a features file, a `Dataset` or its class, or a pair
            `(train, test)` of what `fit` takes.
        options: the plugins' options, by `ALIAS.OPTION`.
        config: a TOML file of settings, or a `result.json` to run again. The other arguments override it.
        out: a folder for `result.json`, `predictions.csv` and the report.
        export_weights: a `.pth` file for the trained network and its head, which the trainer `checkpoint` loads.
        force: whether to replace files in the way that aren't this run's own earlier output.
        **settings: any other setting of `fscil run`, such as `preset`, `base`, `ways`, `seeds` or `fresh`.
            A `Preset` may stand for a preset's name, and a `Dataset` for that of a data set.

    If the files can't be written, as on a full disk, the `FscilError` has the result as its attribute `result`.
    """
    pair = dataset if isinstance(dataset, tuple) else None
    arguments = {"plugins": plugins, "dataset": IN_MEMORY if pair else dataset, "set": options, **settings}
    given = {setting_name(key): value for key, value in arguments.items() if value is not None}
    given = with_names_for_objects(given)
    repeated = Path(config) if config and is_result(Path(config)) else None
    from_file = {}
    if config:
        from_file = settings_of_result(repeated, given) if repeated else read_config(Path(config))
    merged = _merge_settings(from_file, given)
    if out:
        check_writable(Path(out, RESULT_FILE))

    with SharedWork() as shared:
        job = prepare(merged, shared, data=read_train_and_test(*pair, reading_of(merged)) if pair else None)
        for branch in job.branches:
            logger.info("{} uses {} at {} px", branch.alias, branch.weights.source, branch.preprocessing.size)
        if repeated:
            warn_of_changes(repeated, job)
        folder = RunFolder.checked(Path(out), job.as_json(), _records_of(job), force) if out else None
        weights_file = _checked_export(as_path(export_weights), job, force) if export_weights else None
        job.hardware.announce()
        observing = Observing(job)
        seed_runs = []
        for seed in job.splits:
            reusable = Reusable()
            seed_runs.append(run_seed(job, seed, reusable, observing=observing))
    result = make_result(job, seed_runs)
    observing.result(result)
    try:
        if folder:
            folder.write(result, seed_runs)
        if weights_file and reusable.encoded:
            _export(weights_file, job, reusable.encoded.engine)
    except WriteError as error:
        error.result = result
        raise
    return result


def make_result(job: Job, seed_runs: Sequence[SeedRun]) -> Result:
    runs = [seed_run.record for seed_run in seed_runs]
    caveats = job.caveats + [caveat for seed_run in seed_runs for caveat in seed_run.caveats]
    notes = job.notes() + [note for seed_run in seed_runs for note in seed_run.notes] + caveats
    edited_files = [str(path) for member in job.composition.members for path in member.edited_files()]
    for path in edited_files:
        notes.append(f"{path} was edited during the run, so the figures may be of either version.")
    return Result(
        format=RESULT_FORMAT,
        config=job.as_json() | {"edited_files": job.with_typed_paths(edited_files)},
        environment=_environment(job, seed_runs),
        notes=job.with_typed_paths(list(dict.fromkeys(notes))),
        caveats=job.with_typed_paths(list(dict.fromkeys(caveats))),
        summary=metrics.summarise(runs),
        runs=runs,
    )


def _records_of(job: Job) -> dict[str, str]:
    return records_of(job.members, [job.preset_texts], call_of("run", {"config": RESULT_FILE}))


def _checked_export(path: Path, job: Job, force: bool) -> OutputFile:
    if len(job.splits) > 1:
        raise FscilError("Each seed trains its own network, and a file of weights holds one. Give one seed.")
    file = OutputFile(path, digest_of("weights", job.data_key, choices_in(job.branches)), force)
    check_weights_export(file, job.branches)
    return file


def _export(file: OutputFile, job: Job, engine: Engine) -> None:
    (split,) = job.splits.values()
    sessions = len(split.train) if changing_branches(engine) else 1
    classes = ids_of(job.data, split.classes[: sum(split.session_sizes[:sessions])])
    marks = marks_of(job.data, [row for rows in split.train[:sessions] for row in rows])
    write_weights(file, engine.networks, classes, len(job.data.classes), marks)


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
