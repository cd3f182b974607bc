"""Writes and reads model files. Reading runs no code that a file names."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from filelock import BaseFileLock, FileLock
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.outputs import is_model_file
from ..._common.tensors import CHECKSUM_KEY, add_prefix, is_damaged, load_tensors, save_tensors, select_prefix
from ..._engine.engine import Engine
from ..._engine.hardware import Hardware
from ..._plugins.discovery import PluginReference, find_plugin
from ..calibrating.calibration import Calibration
from ..calibrating.growth import Growth
from ..edits import history
from ..edits.learned_photos import LearnedPhotos
from ..state import ModelState
from . import bundle
from .migration import FIRST_FORMAT, upgraded
from .probe import check_probe, check_probe_logits, logits_to_save, probe_features
from .saved_plugins import restore_branches, restore_composition

MODEL_FORMAT = "2"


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
    engine = state.engine
    tensors = engine.save_state() | {"centroids": state.centroids, "photos": state.photos.pairs}
    tensors |= {f"probe{index}": probe for index, probe in enumerate(state.probes)}
    tensors |= add_prefix("logits", logits_to_save(state))
    if state.calibration:
        tensors |= add_prefix("calibration", attrs.asdict(state.calibration, recurse=False))
    if state.growth:
        tensors |= add_prefix("growth", state.growth.as_tensors(tensors))
    description: dict[str, object] = {
        "members": [member.as_json() for member in engine.composition.members],
        "backbones": [branch.as_json() | {"frozen_seed": branch.frozen_seed} for branch in engine.branches],
        "seed": engine.seed,
        "sessions": engine.sessions,
        "precision": state.precision,
        "counts": state.counts,
        "base_classes": state.base_classes,
        "uncalibrated": state.why_uncalibrated,
    }
    if as_bundle or state.unpacked_bundle:
        files, description["bundle"] = bundle.pack(engine.branches)
        tensors |= add_prefix("bundle", files)
    metadata = {"format": MODEL_FORMAT, "classes": json.dumps(state.classes), "model": json.dumps(description)}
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
        composition = restore_composition(description["members"], supplied, options)
        records = description.get("bundle")
        unpacked = bundle.Unpacked(select_prefix("bundle", tensors), records) if records else None
        bundled_weights = unpacked.weights if unpacked else ()
        branches = restore_branches(composition, description["backbones"], bundled_weights)
        hardware = Hardware.choose(device, precision or description["precision"]).on_any_cpu()
        hardware.announce()
        engine = Engine(composition, branches, hardware, description["seed"])
        state = _restore_state(engine, tensors, json.loads(metadata["classes"]), description)
        state.unpacked_bundle = unpacked
        return state


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise FscilError(f"{path} is damaged: {error!r}. Get a whole copy.") from error


def _check_format(metadata: Mapping[str, str], path: Path) -> None:
    if "model" not in metadata or "format" not in metadata:
        raise FscilError(f"{path} is no model file. `fscil fit` makes one.")
    if metadata["format"] not in (FIRST_FORMAT, MODEL_FORMAT):
        raise FscilError(
            f"{path} has the model format {metadata['format']}, and this fscil reads up to {MODEL_FORMAT}. Upgrade it."
        )


def _restore_state(
    engine: Engine, tensors: Mapping[str, Tensor], classes: list[str], description: Mapping[str, Any]
) -> ModelState:
    growth_tensors = select_prefix("growth", tensors)
    growth = Growth.from_tensors(growth_tensors, tensors, engine.hardware.device) if growth_tensors else None
    engine.load_state(tensors, len(classes), description["sessions"])
    if not len(classes) == len(description["counts"]) == len(tensors["centroids"]):
        raise ValueError("its classes and its tensors differ in number")
    calibration = select_prefix("calibration", tensors)
    state = ModelState(
        engine=engine,
        classes=classes,
        counts=description["counts"],
        base_classes=description["base_classes"],
        centroids=tensors["centroids"].to(engine.hardware.device),
        probes=_checked_probes(engine, tensors),
        precision=description["precision"],
        calibration=Calibration(**calibration) if calibration else None,
        why_uncalibrated=description["uncalibrated"],
        growth=growth,
        photos=LearnedPhotos(tensors["photos"]),
    )
    check_probe_logits(state, select_prefix("logits", tensors))
    return state


def _checked_probes(engine: Engine, tensors: Mapping[str, Tensor]) -> list[Tensor]:
    """Return the file's probes, once the networks are checked against them. A file that has none gets them now."""
    probes = []
    runs_networks_itself = any("images" in classifier.plugin.needs for classifier in engine.classifiers)
    for index, encoder in enumerate(engine.encoders):
        saved = tensors.get(f"probe{index}")
        if saved is None:
            probes.append(probe_features(encoder.network))
            continue
        if runs_networks_itself or not encoder.has_graph_that_gives(saved.numpy()):
            check_probe(encoder.network, saved)
        probes.append(saved)
    return probes
