"""Writes and reads model files. Reading runs no code that a file names."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from filelock import BaseFileLock, FileLock
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.outputs import is_model_file
from ..._common.tensors import CHECKSUM_KEY, add_prefix, is_damaged, load_tensors, save_tensors, select_prefix
from ..._engine.engine import Engine
from ..._engine.hardware import Hardware
from ..._engine.names import NameFeatures
from ..._plugins.discovery import PluginReference, find_plugin
from ..calibrating.calibration import Calibration
from ..calibrating.familiarity import Centroids
from ..edits import history
from ..learning import Learned
from ..state import ModelState
from ..table import Table
from . import bundle
from .local_files import without_local_paths
from .migration import FIRST_FORMAT, FORMATS, upgraded
from .probe import Probes
from .saved_plugins import restore_branches, restore_composition

MODEL_FORMAT = FORMATS[-1]


def lock(path: Path) -> BaseFileLock:
    """Return the lock that is held from reading a model to writing it. One process may take it several times."""
    return FileLock(lock_file(path), is_singleton=True)


def lock_file(path: Path) -> Path:
    real_path = path.resolve()
    return real_path.with_name(f".{real_path.name}.lock")


def version_on_disk(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file is replaced, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def write(path: Path, state: ModelState, *, as_bundle: bool = False) -> None:
    """Write a model atomically. The caller must hold the file's `lock`.

    A model that was there can be brought back. A model that came from a bundle stays one.
    """
    engine, centroids = state.engine, state.learned.centroids
    tensors = engine.save_state() | add_prefix("table", state.table.as_tensors())
    tensors |= add_prefix("centroids", attrs.asdict(centroids, recurse=False))
    tensors |= {f"probe{index}": probe for index, probe in enumerate(state.probes.features)}
    tensors |= add_prefix("logits", state.probes.logits_to_save(engine, centroids.vectors))
    tensors["trained_marks"] = torch.tensor(state.trained_marks, dtype=torch.long, device="cpu")
    if engine.composition.readers_of_names:
        tensors |= {f"names.{index}": rows for index, rows in enumerate(engine.names.rows(state.table.all_classes))}
    if state.calibration:
        tensors |= add_prefix("calibration", attrs.asdict(state.calibration, recurse=False))
    description: dict[str, object] = {
        "members": [member.as_json() for member in engine.composition.members],
        "backbones": [branch.as_json() | {"frozen_seed": branch.frozen_seed} for branch in engine.branches],
        "seed": engine.seed,
        "sessions": engine.sessions,
        "precision": state.precision,
        "trained_classes": state.trained_classes,
        "uncalibrated": state.learned.why_uncalibrated,
        "basis": state.learned.basis,
    }
    if as_bundle or state.unpacked_bundle:
        files, description["bundle"] = bundle.pack(engine.branches, with_text=bool(engine.composition.readers_of_names))
        tensors |= add_prefix("bundle", files)
    metadata = {
        "format": MODEL_FORMAT,
        "classes": json.dumps(state.table.all_classes),
        "model": json.dumps(without_local_paths(description, engine)),
    }
    if is_model_file(path):
        save_tensors(path, tensors, metadata, functools.partial(history.keep_before_replacing, path))
    else:
        save_tensors(path, tensors, metadata)
        history.forget(path)


def read_whole(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a model file's tensors and metadata, or refuse a file that is damaged or of another kind."""
    tensors, metadata = load_tensors(path)
    _check_format(metadata, path)
    is_unchecked = metadata["format"] == FIRST_FORMAT and CHECKSUM_KEY not in metadata
    if not is_unchecked and is_damaged(tensors, metadata):
        raise FscilError(f"{path} is damaged: its content doesn't match its checksum. Get a whole copy.")
    with _naming_damage(path):
        return upgraded(tensors, metadata)


def read_table(path: Path) -> Table:
    """Return a model's table. That takes neither its plugins nor its weights."""
    tensors, metadata = read_whole(path)
    with _naming_damage(path):
        return _table_in(tensors, metadata, torch.device("cpu"))


def _table_in(tensors: Mapping[str, Tensor], metadata: Mapping[str, str], device: torch.device) -> Table:
    return Table.from_tensors(select_prefix("table", tensors), json.loads(metadata["classes"]), device)


def read(
    path: Path,
    plugins: Sequence[PluginReference],
    options: Mapping[str, object],
    device: str,
    precision: str | None,
) -> ModelState:
    """Open a model file. The arguments are those of `load`."""
    tensors, metadata = read_whole(path)
    supplied = {plugin_class.name: plugin_class for plugin_class in map(find_plugin, plugins)}
    with _naming_damage(path):
        description = json.loads(metadata["model"])
        records = description.get("bundle")
        composition = restore_composition(description["members"], supplied, options, path.parent)
        unpacked = bundle.Unpacked(select_prefix("bundle", tensors), records) if records else None
        bundled_weights = unpacked.weights if unpacked else ()
        branches = restore_branches(composition, description, bundled_weights)
        hardware = Hardware.choose(device, precision or description["precision"]).on_any_cpu()
        hardware.announce()
        engine = Engine(composition, branches, hardware, description["seed"])
        state = _restore_state(engine, tensors, _table_in(tensors, metadata, hardware.device), description)
        return attrs.evolve(state, unpacked_bundle=unpacked)


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise FscilError(f"{path} is damaged: {error!r}. Get a whole copy.") from error


def _check_format(metadata: Mapping[str, str], path: Path) -> None:
    if "model" not in metadata or "format" not in metadata:
        raise FscilError(f"{path} is no model file. `fscil fit` makes one.")
    if metadata["format"] not in FORMATS:
        raise FscilError(
            f"{path} has the model format {metadata['format']}, and this fscil reads up to {MODEL_FORMAT}. Upgrade it."
        )


def _restore_state(
    engine: Engine, tensors: Mapping[str, Tensor], table: Table, description: Mapping[str, Any]
) -> ModelState:
    engine.load_state(tensors, len(table.all_classes), description["sessions"])
    names = select_prefix("names", tensors)
    engine.names = NameFeatures.from_rows(table.all_classes, [names[str(index)] for index in range(len(names))])
    centroids = Centroids(**select_prefix("centroids", tensors)).to(engine.hardware.device)
    if not len(table.classes) == len(table.counts) == len(centroids.is_few_shot):
        raise ValueError("its classes and its tensors differ in number")
    calibration = select_prefix("calibration", tensors)
    if engine.networks and "probe0" not in tensors:
        probes = Probes.of(engine)  # Format 1 has none.
    else:
        saved = [tensors[f"probe{index}"] for index in range(len(engine.networks))]
        probes = Probes.checked(engine, centroids.vectors, saved, select_prefix("logits", tensors))
    return ModelState(
        table=table,
        learned=Learned(
            engine=engine,
            centroids=centroids,
            calibration=Calibration(**calibration) if calibration else None,
            why_uncalibrated=description["uncalibrated"],
            basis=description["basis"],
        ),
        probes=probes,
        precision=description["precision"],
        trained_classes=description["trained_classes"],
        trained_marks=tensors["trained_marks"].tolist(),
    )
