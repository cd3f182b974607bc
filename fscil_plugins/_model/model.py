"""The public face of saved models: `fit`, `load` and `Model`."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.outputs import OutputFile, is_model_file
from .._data.features_file import checked_features
from .._data.items import Data, without_damaged
from .._data.labelled_files import LabelledFiles
from .._data.left_out import noting_left_out
from .._data.names import refuse_mistaken_names
from .._data.python_inputs import is_features, read_images, read_labelled
from .._data.reading import Reading
from .._engine.later_training import changing_branches
from .._engine.networks.weights_export import check_weights_export, write_weights
from .._plugins.plugin import Plugin
from .._plugins.presets import Preset
from .._plugins.selection import Plugins
from .edits import changes, history
from .edits.review import Review
from .evaluation import Evaluation, evaluate
from .files import model_file
from .fitting import Recipe, fit_model, frame_of
from .given_photos import Given
from .predictions import Prediction, stream_predictions
from .state import ModelState
from .table import Photo

PathLike = str | os.PathLike[str]


class Model:
    """A classifier that can learn new classes without the old images. Get one from `fit` or `load`.

    Images are paths of files or folders, a file's bytes, open binary files, PIL images, tensors `[C, H, W]` or
    `[N, C, H, W]` (of bytes, or of numbers from 0 to 1), a torch `Dataset`, or a list of these. A model that was fitted
    on features takes tensors `[N, D]`.

    A model keeps each photo's features, and learns them again after a change. It then answers as if it had always had
    just those photos. A change that fails leaves the model as it was.
    """

    def __init__(self, state: ModelState) -> None:
        self._state = state
        self._marks_lost: set[int] = set()  # A purge of its file must find these photos in the cache.
        # The files that this model was loaded from or saved to, each as it was then.
        self._versions_on_disk: dict[Path, tuple[int, ...] | None] = {}

    def __repr__(self) -> str:
        return f"<Model {self._state.engine.composition.label}: {len(self.classes)} classes>"

    @property
    def classes(self) -> list[str]:
        """The class names, in the order in which they were learned. Those that have no photo yet come last."""
        return list(self._state.table.all_classes)

    @property
    def counts(self) -> dict[str, int]:
        """The number of images that each class was learned from."""
        return self._state.table.counts_by_name

    @property
    def photos(self) -> list[Photo]:
        """The photos that it has learned, class by class."""
        return self._state.table.photos()

    def add(
        self,
        data: Any,
        *,
        extend: bool = False,
        skip_damaged: bool = False,
        label_column: str | None = None,
        photos: PathLike | None = None,
        keep_names: bool = False,
    ) -> list[Review]:
        """Learn the classes in `data`, which is anything that `fit` takes, as one session.

        A known name is refused unless `extend` is set, which adds the images to that class. A photo that the model has
        learned already is passed over, or refused if its label is another.
        """
        reading = Reading(label_column=label_column, photos=photos, keep_names=keep_names)
        labelled = _training_data(data, reading, skip_damaged, known=self.classes, joins_them=True)
        new, reviews = changes.new_photos(self._state, labelled, extend=extend)
        if new:
            self._become(changes.add(self._state, new))
        return reviews

    def add_name(self, name: str, *, keep_names: bool = False) -> None:
        """Learn a class from its name alone, in a model whose heads read names. `add` gives it photos later."""
        if not keep_names:
            refuse_mistaken_names(dict.fromkeys(self.classes, "in the model") | {str(name): ""}, self.classes)
        self._become(changes.add_name(self._state, name))

    def rename(self, old: str, new: str) -> None:
        """Give a class another name."""
        self._become(changes.rename(self._state, old, new))

    def remove(self, name: str) -> None:
        """Drop a class with its photos."""
        self._become(changes.remove(self._state, name))

    def merge(self, name: str, into: str) -> None:
        """Move all photos of a class into another."""
        self._become(changes.merge(self._state, name, into))

    def forget(self, images: Any) -> None:
        """Take learned photos out. A class goes with its last photo.

        Give them as images, or as items of `photos`, or by the digest or the file's name that those have.
        """
        self._become(changes.forget(self._state, images))

    def relabel(self, images: Any, name: str) -> None:
        """Move learned photos, given as to `forget`, to the class of this name, which may be a new one."""
        self._become(changes.relabel(self._state, images, name))

    def sync(
        self,
        data: Any,
        plugins: Plugins | None = None,
        *,
        preset: str | Preset | None = None,
        options: Mapping[str, object] | None = None,
        frame: str | None = None,
        skip_damaged: bool = False,
        label_column: str | None = None,
        photos: PathLike | None = None,
        keep_names: bool = False,
    ) -> None:
        """Make the model's photos and labels those of `data`, which is anything that `fit` takes.

        Only new photos are encoded, and classes that have only their names stay. With `plugins` or `preset`, the model
        becomes what `fit` makes of these arguments. It keeps its frame unless that is given.
        """
        state = self._state
        keeps_plugins = plugins is None and preset is None
        if keeps_plugins and (options or frame):
            raise FscilError("Options and the frame go with new plugins. Name those too.")
        reading = Reading(label_column=label_column, photos=photos, keep_names=keep_names)
        given = Given.of(_training_data(data, reading, skip_damaged, known=self.classes))
        if keeps_plugins:
            self._become(changes.sync(state, given))
            return
        recipe = Recipe(
            plugins=plugins,
            preset=preset,
            options=options,
            seed=state.engine.seed,
            device=state.engine.hardware.name,
            precision=state.precision,
            frame=frame or frame_of(state.engine),
        )
        self._become(fit_model(recipe, given, state))

    def predict(
        self, images: Any, *, top: int = 5, reject: float | None = None, skip_damaged: bool = False
    ) -> list[Prediction]:
        """Return one prediction per image, with at most `top` classes.

        With `reject`, unfamiliar images get the label None, and so does about that share of the known classes' images.
        """
        return list(self.stream(images, top=top, reject=reject, skip_damaged=skip_damaged))

    def stream(
        self, images: Any, *, top: int = 5, reject: float | None = None, skip_damaged: bool = False
    ) -> Iterator[Prediction]:
        """Do as `predict` does, but yield the predictions as they are made."""
        if is_features(images):
            features = checked_features(torch.as_tensor(images), "The features")
            return stream_predictions(self._state, features, top, reject, skip_damaged)
        return stream_predictions(self._state, read_images(images), top, reject, skip_damaged)

    def evaluate(
        self,
        data: Any,
        *,
        reject: float | None = None,
        out: PathLike | None = None,
        skip_damaged: bool = False,
        force: bool = False,
        label_column: str | None = None,
        photos: PathLike | None = None,
        keep_names: bool = False,
    ) -> Evaluation:
        """Measure the model on `data`, which is anything that `fit` takes. Where that has a test part, it is used.

        Photos of classes that the model lacks measure its rejection, at the rate `reject` or else at 0.05. The folder
        `out` gets `mistakes.html`, a page of thumbnails, and `evaluation.json`. `force` replaces other files of
        those names.
        """
        from .mistakes_page import checked_outputs, write_evaluation

        outputs = None if out is None else checked_outputs(Path(out), force)
        reading = Reading(label_column=label_column, photos=photos, keep_names=keep_names)
        with noting_left_out() as notes:
            labelled = read_labelled(data, reading, for_testing=True)
        labelled = attrs.evolve(labelled, notes=notes)
        evaluation = evaluate(self._state, without_damaged(labelled) if skip_damaged else labelled, reject)
        if outputs:
            files = [f"{file.name}: " for file in self._versions_on_disk][-1:]
            model = f"{''.join(files)}{self._state.engine.composition.label}, with {len(self.classes)} classes"
            source = os.fspath(data) if isinstance(data, str | os.PathLike) else "images from a program"
            write_evaluation(evaluation, outputs, model, source)
        return evaluation

    def encode(self, images: Any) -> torch.Tensor:
        """Return the features `[N, D]` that the classifiers get, on the CPU. Those of several backbones are joined."""
        inputs = checked_features(torch.as_tensor(images), "The features") if is_features(images) else None
        engine = self._state.engine
        to_encode = list(read_images(images)) if inputs is None else inputs
        self._state.check_inputs(to_encode)
        if len(to_encode) == 0:
            return torch.zeros(0, self._state.dimensions, device="cpu")
        return engine.joined(engine.encode(to_encode, cache=False)).cpu()

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write one safetensors file, atomically. A file that has changed since this model read it is refused.

        If the file was a model, `undo` can take this back. Any other file is only replaced with `force`.
        """
        real_path = Path(path).resolve()
        real_path.parent.mkdir(parents=True, exist_ok=True)
        with model_file.lock(real_path):
            if self._has_changed(real_path):
                raise FscilError(f"{path} has changed since this model was loaded. Load it again, or save elsewhere.")
            if real_path.exists() and not is_model_file(real_path) and not force:
                raise FscilError(f"{path} exists, and is no model file. Choose another name, or pass force=True.")
            model_file.write(real_path, self._state)
            with contextlib.suppress(OSError):  # The model is saved, and that mustn't be reported as a failure.
                history.note_forgotten(real_path, self._marks_lost)
            self._versions_on_disk[real_path] = model_file.version_on_disk(real_path)

    def export_bundle(self, path: PathLike, *, force: bool = False) -> None:
        """Write a model file that holds the pretrained weights too, and so needs no download and no cache.

        Each export replaces only this model's earlier one, unless `force` is set. `undo` brings a bundle back.
        """
        file = self._export_file(path, "bundle", force)
        if force and is_model_file(file.path):
            with model_file.lock(file.path):
                model_file.write(file.path, self._state, as_bundle=True)  # `undo` brings the other model back.
            return
        file.check()
        with model_file.lock(file.path), file.writing() as scratch:
            model_file.write(scratch, self._state, as_bundle=True)
            if is_model_file(file.path):  # Another model's file may have had the same name and plugins.
                history.keep_before_replacing(file.path, scratch)

    def export_onnx(self, path: PathLike, *, opset: int | None = None, force: bool = False) -> None:
        """Write the backbones and the head as one ONNX graph, by default in opset 18.

        Its metadata has the class names, the preprocessing and the thresholds for rejection.
        """
        from .files.export import export_onnx

        file = self._export_file(path, "onnx", force)
        file.check()
        with file.writing() as scratch:
            export_onnx(self._state, scratch, opset)

    def export_weights(self, path: PathLike, *, force: bool = False) -> None:
        """Write the trained backbone and its trainer's head to a `.pth` file, which the trainer `checkpoint` loads."""
        state = self._state
        file = self._export_file(path, "weights", force)
        check_weights_export(file, state.engine.branches)
        table = state.table
        classes = table.classes if changing_branches(state.engine) else table.classes[: table.base_classes]
        write_weights(file, state.engine.networks, classes, len(classes), state.trained_marks)

    def _become(self, state: ModelState) -> None:
        self._marks_lost |= set(self._state.table.marks.tolist()) - set(state.table.marks.tolist())
        self._state = state

    def _editable_copy(self) -> "Model":
        """Return a model that can be edited and saved while this one predicts."""
        copy = Model(self._state)
        copy._versions_on_disk = dict(self._versions_on_disk)
        return copy

    def _export_file(self, path: PathLike, kind: str, force: bool) -> OutputFile:
        """A model changes with each edit, so its exports are known as those of its file, and of its plugins."""
        if Path(path).resolve() in self._versions_on_disk:
            raise FscilError(f"{path} is the model file itself. Give the export another name.")
        names = sorted(file.name for file in self._versions_on_disk)
        plugins = [member.stream for member in self._state.engine.composition.members]
        return OutputFile(Path(path), digest_of(kind, names, plugins), force)

    def _has_changed(self, real_path: Path) -> bool:
        if real_path not in self._versions_on_disk or not real_path.exists():
            return False
        return model_file.version_on_disk(real_path) != self._versions_on_disk[real_path]


def fit(
    data: Any,
    plugins: Plugins | None = None,
    *,
    preset: str | Preset | None = None,
    options: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    skip_damaged: bool = False,
    fresh: bool = False,
    frame: str = "whole",
    label_column: str | None = None,
    photos: PathLike | None = None,
    keep_names: bool = False,
) -> Model:
    """Learn the base classes from all of `data`.

    Args:
        data: a folder of class folders, a label table, a features file, `{class: images}`, `(images, labels)`, or a
            torch `Dataset` of pairs. Tensors `[N, D]` in place of images are features, and need no backbone.
        plugins: the plugins, as `run` takes them. The default is `dino,looks`.
        preset: a preset's name, `FILE.py:NAME` or a `Preset`, in place of `plugins`.
        options: the plugins' options, by `ALIAS.OPTION`.
        seed: the seed of all the model's randomness, now and in later sessions.
        device: auto, cpu, cuda or mps.
        precision: auto, fp32, bf16, fp16 or int8.
        skip_damaged: whether to leave out and count the images that can't be read.
        fresh: whether to train and encode again what the cache has.
        frame: "whole" shows the backbone all of each image, and "centre" its usual crop.
        label_column: the column of a table that has the labels, where that isn't clear.
        photos: the folder of a table's photos. The default is the table's own.
        keep_names: whether to take the classes as they are named, though names or folders look mistaken.
    """
    recipe = Recipe(
        plugins=plugins,
        preset=preset,
        options=options,
        seed=seed,
        device=device,
        precision=precision,
        fresh=fresh,
        frame=frame,
    )
    reading = Reading(label_column=label_column, photos=photos, keep_names=keep_names)
    return Model(fit_model(recipe, Given.of(_training_data(data, reading, skip_damaged))))


def load(
    path: PathLike,
    *,
    plugins: Sequence[str | type[Plugin]] = (),
    options: Mapping[str, object] | None = None,
    device: str = "auto",
    precision: str | None = None,
) -> Model:
    """Open a model file. Nothing in it is run or imported.

    A damaged file is refused. If a backbone or a classifier now behaves differently, the model refuses edits until its
    `sync`, and also predictions if the change is large.

    Args:
        path: the file.
        plugins: those of the model's plugins that are in no installed package, as classes or as `FILE.py:Class`.
        options: the new paths of files that have moved, such as `{"timm.weights": path}`, and the options that were
            Python objects, which a file can't hold.
        device: auto, cpu, cuda or mps.
        precision: auto, fp32, bf16, fp16 or int8. The default is what the model was fitted with.
    """
    version = model_file.version_on_disk(Path(path))  # It is taken first, so that a change during reading counts.
    model = Model(model_file.read(Path(path), plugins, options or {}, device, precision))
    model._versions_on_disk[Path(path).resolve()] = version
    return model


def _training_data(
    data: Any, reading: Reading, skip_damaged: bool, known: Sequence[str] = (), *, joins_them: bool = False
) -> Data:
    """`known` are a model's classes, which the data's either join or replace."""
    labelled = read_labelled(data, reading)
    if not reading.keep_names:
        places = labelled.places if isinstance(labelled, LabelledFiles) else dict.fromkeys(labelled.classes, "")
        staying = dict.fromkeys(known if joins_them else (), "in the model")
        refuse_mistaken_names({**staying, **places}, accepted=set(known))
    return without_damaged(labelled) if skip_damaged else labelled
