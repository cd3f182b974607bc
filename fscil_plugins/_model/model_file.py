"""Writes and reads model files, in format 1. Reading looks names up among the installed plugins, and runs no code."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from filelock import BaseFileLock, FileLock
from torch import Tensor

from .._common.errors import FscilError
from .._common.files import remove_scratch_files
from .._common.options import options_of
from .._common.tensors import add_prefix, load_tensors, save_tensors, select_prefix
from .._data.preprocessing import Preprocessing
from .._engine.branch import Branch, make_branches
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._plugins.composition import Composition
from .._plugins.discovery import PluginClass, PluginReference, find_plugin, from_name
from .._plugins.member import Member
from .calibration import Calibration
from .state import ModelState

MODEL_FORMAT = 1


def lock(path: Path) -> BaseFileLock:
    """Return the lock that is held from reading a model to writing it. One process may take it several times."""
    real_path = path.resolve()
    return FileLock(real_path.with_name(f".{real_path.name}.lock"), is_singleton=True)


def version_on_disk(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file is replaced, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def write(path: Path, state: ModelState) -> None:
    """Write a model atomically. The caller must hold the file's `lock`."""
    engine = state.engine
    tensors = engine.save_state() | {"centroids": state.centroids}
    if state.calibration:
        tensors |= add_prefix("calibration", attrs.asdict(state.calibration, recurse=False))
    description = {
        "members": [member.as_json() for member in engine.composition.members],
        "backbones": [branch.as_json() for branch in engine.branches],
        "seed": engine.seed,
        "sessions": engine.sessions,
        "precision": state.precision,
        "counts": state.counts,
        "base_classes": state.base_classes,
        "uncalibrated": state.why_uncalibrated,
    }
    metadata = {"format": str(MODEL_FORMAT), "classes": json.dumps(state.classes), "model": json.dumps(description)}
    remove_scratch_files(path)
    save_tensors(path, tensors, metadata)


def read(
    path: Path,
    plugins: Sequence[PluginReference],
    moved_paths: Mapping[str, object],
    device: str,
    precision: str | None,
) -> ModelState:
    """Open a model file. The arguments are those of `load`."""
    tensors, metadata = load_tensors(path)
    _check_format(metadata, path)
    supplied = {plugin_class.name: plugin_class for plugin_class in map(find_plugin, plugins)}
    try:
        description = json.loads(metadata["model"])
        composition = _restore_composition(description["members"], supplied, moved_paths)
        branches = _restore_branches(composition, description["backbones"])
        hardware = Hardware.choose(device, precision or description["precision"])
        engine = Engine(composition, branches, hardware, description["seed"])
        return _restore_state(engine, tensors, json.loads(metadata["classes"]), description)
    except (KeyError, TypeError, ValueError) as error:
        raise FscilError(f"{path} is damaged: {error!r}. Get a whole copy.") from error


def _check_format(metadata: Mapping[str, str], path: Path) -> None:
    if "model" not in metadata or "format" not in metadata:
        raise FscilError(f"{path} is no model file. `fscil fit` makes one.")
    if metadata["format"] != str(MODEL_FORMAT):
        raise FscilError(
            f"{path} has the model format {metadata['format']}, and this fscil reads {MODEL_FORMAT}. Upgrade it."
        )


def _restore_composition(
    saved_members: Sequence[Mapping[str, Any]], supplied: Mapping[str, PluginClass], moved_paths: Mapping[str, object]
) -> Composition:
    unused_paths = dict(moved_paths)
    members: list[Member[Any]] = []
    for saved in saved_members:
        plugin_class = supplied.get(saved["name"]) or _installed_class(saved["name"], saved["package"])
        options = dict(saved["options"])
        for name, declared in options_of(plugin_class.cls).items():
            key = f"{saved['alias']}.{name}"
            if key in unused_paths and declared.is_path:
                options[name] = unused_paths.pop(key)
        members.append(Member(saved["alias"], plugin_class, options))
    if unused_paths:
        raise FscilError(f"'{next(iter(unused_paths))}' can't be set. Only the paths of a saved model's plugins can.")
    return Composition(tuple(members))


def _installed_class(name: str, package: str) -> PluginClass:
    if not package:
        raise FscilError(
            f"The model uses '{name}', which is in no installed package. A model file never runs code, so name it "
            f"yourself: --plugin path/to/file.py:{name}, or load(..., plugins=[{name}])."
        )
    try:
        return from_name(name)
    except FscilError as error:
        raise FscilError(f"The model needs the plugin '{name}' of the package {package}. {error}") from error


def _restore_branches(composition: Composition, saved_branches: Sequence[Mapping[str, Any]]) -> list[Branch]:
    """Find the weights again, and check them. The preprocessing is the saved one, whatever the backbone says now."""
    branches = []
    for branch, saved in zip(make_branches(composition), saved_branches, strict=True):
        if branch.weights_digest != saved["sha256"]:
            raise FscilError(
                f"The weights of '{branch.alias}' ({branch.weights.source}) differ from those that the model was "
                f"fitted with (SHA-256 {saved['sha256']}). Give that file with --set {branch.alias}.weights=FILE, or "
                "fit again."
            )
        branches.append(attrs.evolve(branch, preprocessing=Preprocessing(**saved["preprocessing"])))
    return branches


def _restore_state(
    engine: Engine, tensors: Mapping[str, Tensor], classes: list[str], description: Mapping[str, Any]
) -> ModelState:
    engine.load_state(tensors, len(classes), description["sessions"])
    if not len(classes) == len(description["counts"]) == len(tensors["centroids"]):
        raise ValueError("its classes and its tensors differ in number")
    calibration = select_prefix("calibration", tensors)
    return ModelState(
        engine=engine,
        classes=classes,
        counts=description["counts"],
        base_classes=description["base_classes"],
        centroids=tensors["centroids"].to(engine.hardware.device),
        precision=description["precision"],
        calibration=Calibration(**calibration) if calibration else None,
        why_uncalibrated=description["uncalibrated"],
    )
