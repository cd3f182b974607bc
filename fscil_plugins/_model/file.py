"""The model file, format 1. Reading one looks names up among installed plugins, and imports nothing else."""

import glob
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from filelock import BaseFileLock, FileLock

from .._composition import Composition
from .._encoding.setup import Setup, settle
from .._engine import Engine
from .._errors import FscilError
from .._hardware import Hardware
from .._images.preprocessing import Preprocessing
from .._loading import Origin, from_name, locate
from .._member import Member
from .._options import options_of
from .._plugin import Plugin
from .._tensors import load_tensors, prefixed, save_tensors, under
from .calibration import Calibration
from .state import State

FORMAT = 1


def lock(path: Path) -> BaseFileLock:
    """Held from reading a model to writing it, so that no update is lost. A process may take it again."""
    real = path.resolve()
    return FileLock(real.with_name(f".{real.name}.lock"), is_singleton=True)


def signature(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def write(path: Path, state: State) -> None:
    """Call this under `lock`."""
    engine = state.engine
    tensors = engine.save_state() | {"centroids": state.centroids}
    if state.calibration:
        tensors |= prefixed("calibration", attrs.asdict(state.calibration, recurse=False))
    description = {
        "members": [member.describe() for member in engine.composition.members],
        "backbones": [extractor.setup.describe() for extractor in engine.extractors],
        "seed": engine.seed,
        "sessions": engine.sessions,
        "precision": state.precision,
        "counts": state.counts,
        "base_classes": state.base_classes,
        "uncalibrated": state.uncalibrated,
    }
    for leftover in path.resolve().parent.glob(f".{glob.escape(path.resolve().name)}.????????????.partial"):
        leftover.unlink()  # From a writer that was killed.
    save_tensors(
        path, tensors, {"format": str(FORMAT), "classes": json.dumps(state.classes), "model": json.dumps(description)}
    )


def _member(saved: Mapping[str, Any], supplied: Mapping[str, Origin], paths: dict[str, object]) -> Member[Any]:
    name, alias = saved["name"], saved["alias"]
    if name not in supplied and not saved["package"]:
        raise FscilError(
            f"The model uses '{name}', which is in no installed package. A model file never runs code, so name it "
            f"yourself: --plugin path/to/file.py:{name}, or load(..., plugins=[{name}])."
        )
    try:
        origin = supplied.get(name) or from_name(name)
    except FscilError as error:
        raise FscilError(f"The model needs the plugin '{name}' of the package {saved['package']}. {error}") from error
    movable = [key for key, declared in options_of(origin.cls).items() if declared.type in (Path, Path | None)]
    moved = {key: paths.pop(f"{alias}.{key}") for key in movable if f"{alias}.{key}" in paths}
    return Member(alias, origin, saved["options"] | moved)


def _setup(backbone: Member[Any], saved: Mapping[str, Any]) -> Setup:
    setup = settle(backbone)
    if setup.digest != saved["sha256"]:
        raise FscilError(
            f"The weights of '{backbone.alias}' ({setup.weights.source}) differ from those that the model was fitted "
            f"with (SHA-256 {saved['sha256']}). Give that file with --set {backbone.alias}.weights=FILE, or fit again."
        )
    return attrs.evolve(setup, preprocessing=Preprocessing(**saved["preprocessing"]))


def _open(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    tensors, metadata = load_tensors(path)
    if "model" not in metadata or "format" not in metadata:
        raise FscilError(f"{path} is no model file. `fscil fit` makes one.")
    if metadata["format"] != str(FORMAT):
        raise FscilError(
            f"{path} has the model format {metadata['format']}, and this fscil reads {FORMAT}. Upgrade it."
        )
    return tensors, metadata


def read(
    path: Path, plugins: Sequence[str | type[Plugin]], options: Mapping[str, object], device: str, precision: str | None
) -> State:
    tensors, metadata = _open(path)
    supplied, paths = {origin.name: origin for origin in map(locate, plugins)}, dict(options)
    try:
        saved, classes = json.loads(metadata["model"]), json.loads(metadata["classes"])
        composition = Composition(tuple(_member(member, supplied, paths) for member in saved["members"]))
        if paths:
            raise FscilError(f"'{next(iter(paths))}' can't be set. Only the paths of a saved model's plugins can.")
        backbones = zip(composition.parts, saved["backbones"], strict=True)
        setups = [_setup(part.backbone, backbone) for part, backbone in backbones]
        hardware = Hardware.choose(device, precision or saved["precision"])
        engine = Engine(composition, setups, hardware, saved["seed"])
        engine.load_state(tensors, len(classes), saved["sessions"])
        if not len(classes) == len(saved["counts"]) == len(tensors["centroids"]):
            raise ValueError("its classes and its tensors differ in number")
        calibration = under("calibration", tensors)
        return State(
            engine=engine,
            classes=classes,
            counts=saved["counts"],
            base_classes=saved["base_classes"],
            centroids=tensors["centroids"].to(hardware.device),
            precision=saved["precision"],
            calibration=Calibration(**calibration) if calibration else None,
            uncalibrated=saved["uncalibrated"],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise FscilError(f"{path} is damaged: {error!r}. Get a whole copy.") from error
