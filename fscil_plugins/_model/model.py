"""`fit`, `load` and `Model`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from loguru import logger

from .. import _defaults
from .._composition import Plugins
from .._data.features import check_features
from .._data.memory import is_features, labelled, unlabelled
from .._data.source import without_damaged
from .._data.table import Data
from .._encoding.setup import settle
from .._engine import Engine, check_memory
from .._errors import FscilError
from .._hardware import Hardware
from .._job import composition_of
from .._plugin import Plugin
from .._settings import Settings
from . import calibration, editing, file
from .predicting import predictions
from .prediction import Prediction
from .review import Review
from .state import State

PathLike = str | os.PathLike[str]


def _training_data(data: Any, skip_damaged: bool) -> Data:
    table = labelled(data)
    return without_damaged(table) if skip_damaged else table


class Model:
    """A classifier that can learn new classes without the old images. Get one from `fit` or `load`.

    Images are paths of files or folders, PIL images, tensors `[C, H, W]` or `[N, C, H, W]` (bytes, or 0 to 1), a torch
    `Dataset`, or a list of these. A model that was fitted on features takes tensors `[N, D]`. A change that fails
    leaves the model as it was.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._files: dict[Path, tuple[int, ...] | None] = {}

    def __repr__(self) -> str:
        return f"<Model {self._state.engine.composition.label}: {len(self.classes)} classes>"

    @property
    def classes(self) -> list[str]:
        """The class names, in the order in which they were learned."""
        return list(self._state.classes)

    @property
    def counts(self) -> dict[str, int]:
        """How many images each class was learned from."""
        return dict(zip(self._state.classes, self._state.counts, strict=True))

    def add(self, data: Any, *, extend: bool = False, skip_damaged: bool = False) -> list[Review]:
        """Learn the classes in `data`, which is anything that `fit` takes, as one session.

        A known name is refused unless `extend` is set, which adds the images to that class.
        """
        return editing.add(self._state, _training_data(data, skip_damaged), extend=extend)

    def rename(self, old: str, new: str) -> None:
        """Give a class another name."""
        editing.rename(self._state, old, new)

    def remove(self, name: str) -> None:
        """Drop a class. A classifier that can't do so exactly logs a warning, and one that can't at all refuses."""
        editing.remove(self._state, name)

    def predict(
        self, images: Any, *, top: int = 5, reject: float | None = None, skip_damaged: bool = False
    ) -> list[Prediction]:
        """One prediction for each image, with at most `top` classes.

        With `reject`, unfamiliar images get the label None, and so does about that share of the known classes' images.
        """
        return list(self.stream(images, top=top, reject=reject, skip_damaged=skip_damaged))

    def stream(
        self, images: Any, *, top: int = 5, reject: float | None = None, skip_damaged: bool = False
    ) -> Iterator[Prediction]:
        """As `predict`, but yields the predictions as they are made."""
        inputs = check_features(torch.as_tensor(images), "The features") if is_features(images) else unlabelled(images)
        return predictions(self._state, inputs, top, reject, skip_damaged)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, atomically. Refuses to overwrite changes made to it since it was loaded."""
        real = Path(path).resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        with file.lock(real):
            if real in self._files and file.signature(real) not in (self._files[real], None):
                raise FscilError(f"{path} has changed since this model was loaded. Load it again, or save elsewhere.")
            file.write(real, self._state)
            self._files[real] = file.signature(real)

    def export_onnx(self, path: PathLike) -> None:
        """Write backbones and head as one ONNX graph, with class names and preprocessing in its metadata."""
        from .export import export_onnx

        if Path(path).resolve() in self._files:
            raise FscilError(f"{path} is the model file itself. Give the graph another name.")
        export_onnx(self._state, Path(path))


def fit(
    data: Any,
    plugins: Plugins | None = None,
    *,
    preset: str | None = None,
    options: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    skip_damaged: bool = False,
) -> Model:
    """Learn the base classes from all of `data`.

    Args:
        data: a folder of class folders, a features file, `{class: images}`, `(images, labels)`, or a torch `Dataset`
            of pairs. Tensors `[N, D]` in place of images are features, and need no backbone.
        plugins: as for `run`. The default is `dino,whitened`.
        preset: a named composition, in place of `plugins`.
        options: plugins' options, by `ALIAS.OPTION`.
        seed: of all the model's randomness, now and in later sessions.
        device: auto, cpu or cuda.
        precision: auto, fp32, bf16 or int8.
        skip_damaged: leave out and count images that can't be read.
    """
    plugins = _defaults.FIT_PLUGINS if plugins is None and not preset else plugins
    chosen: dict[str, Any] = {"device": device, "precision": precision, "set": dict(options or {})}
    settings = Settings(plugins=plugins, preset=preset, dataset="in memory", seeds=(seed,), **chosen)
    table = _training_data(data, skip_damaged)
    composition = composition_of(settings, images=table.features is None)
    if composition.observers:
        raise FscilError(f"'{composition.observers[0].alias}' observes benchmark runs, and has no place in a model.")
    if len(rows := editing.rows_by_class(table)) < 2:
        raise FscilError(f"A model needs at least two classes, and there is only '{table.classes[0]}'.")
    setups = [settle(part.backbone) for part in composition.parts]
    check_memory(composition, len(rows), sum(setup.weights.dimensions for setup in setups))
    engine = Engine(composition, setups, Hardware.choose(settings.device, settings.precision), settings.seeds[0])
    inputs, labels = editing.inputs_of(table), [item.label for item in table.items]
    engine.train(inputs, labels)
    items = engine.encode(inputs)
    engine.learn(items, labels)
    if uncalibrated := calibration.why_not(composition, labels):
        logger.warning("The probabilities use fixed defaults, and the model can't reject images: {}.", uncalibrated)
    units = editing.unit_features(engine, items)
    state = State(
        engine=engine,
        classes=list(rows),
        counts=[len(own) for own in rows.values()],
        base_classes=len(rows),
        centroids=torch.stack([units[own].mean(0) for own in rows.values()]),
        precision=settings.precision,
        calibration=None if uncalibrated else calibration.calibrate(engine, items, units, labels),
        uncalibrated=uncalibrated,
    )
    return Model(state)


def load(
    path: PathLike,
    *,
    plugins: Sequence[str | type[Plugin]] = (),
    options: Mapping[str, object] | None = None,
    device: str = "auto",
    precision: str | None = None,
) -> Model:
    """Open a model file. Nothing in it is run or imported.

    Args:
        path: the file.
        plugins: the classes, or `FILE.py:Class`, of those of the model's plugins that are in no installed package.
        options: new places of files that have moved, such as `{"timm.weights": path}`.
        device: auto, cpu or cuda.
        precision: by default, what the model was fitted with.
    """
    signature = file.signature(Path(path))
    model = Model(file.read(Path(path), plugins, options or {}, device, precision))
    model._files[Path(path).resolve()] = signature
    return model
