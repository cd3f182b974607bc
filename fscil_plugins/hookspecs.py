"""The contract between the engine and plugins: the hooks, and the records that they receive.

A plugin implements a hook with a method of the same name, marked `@hookimpl`. The method may leave out arguments that
it doesn't need. In shapes, N is the number of images, D the number of feature dimensions, and C the number of classes
seen so far.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pluggy
import torch
from torch import Tensor, nn

from ._common.cache import optional_write
from ._common.tensors import load_if_whole, save_tensors
from ._data.images import Images
from ._data.preprocessing import NormalisedImages

__all__ = [
    "add_names",
    "add_shots",
    "after_base",
    "aggregate",
    "class_weights",
    "encode",
    "hookimpl",
    "load_state",
    "measure",
    "on_epoch",
    "on_result",
    "on_session",
    "on_session_end",
    "predict",
    "prepare_network",
    "remove_class",
    "rename_class",
    "save_state",
    "train_base",
    "train_session",
    "wrap_encode",
]

hookimpl = pluggy.HookimplMarker("fscil")
_hookspec = pluggy.HookspecMarker("fscil")(firstresult=True)


@attrs.frozen(eq=False, kw_only=True)
class Session:
    """One session's training data.

    Attributes:
        features: `[N, D]`, in float32.
        labels: `[N]`, from `known` to `classes - 1`. Each of these labels occurs at least once.
        known: the number of classes before this session.
        classes: the number of classes with this session's.
        class_names: the names of all these classes, by label.
        name_features: `[classes, D]`, a unit vector for each of those names, for a classifier that `needs`
            "name_features". It is zero in the columns of a backbone that has no text side.
        total_classes: the number of classes after the benchmark's last session. It is None for a saved model.
        parts: how many of the columns of `features` come from each backbone.
        exports: the learned state of the backbone's trainer, where there is one backbone.
        declared_exports: the names in `exports` that the trainer vouches for. The rest may be only for its own use.
        images: the images and their network, for a classifier that `needs` "images".
        device: where the tensors are, and where new ones belong.
        generator: this instance's source of randomness for this session, on `device`.
    """

    features: Tensor
    labels: Tensor
    known: int
    classes: int
    class_names: Sequence[str]
    name_features: Tensor | None = None
    total_classes: int | None
    parts: tuple[int, ...]
    exports: Mapping[str, Tensor]
    declared_exports: Collection[str]
    images: Images | None
    device: torch.device
    generator: torch.Generator

    def class_counts(self) -> Tensor:
        """Return the number of images in each new class, `[classes - known]`."""
        return torch.bincount(self.labels - self.known, minlength=self.classes - self.known)

    def by_class(self, values: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return each new class's rows of `values`, which are the features by default."""
        values = self.features if values is None else values
        in_class_order = values[self.labels.argsort(stable=True)]
        return in_class_order.split(self.class_counts().tolist())

    def class_means(self, values: Tensor | None = None) -> Tensor:
        """Return each new class's mean of `values`, which are the features by default, as `[classes - known, D]`."""
        return torch.stack([rows.mean(0) for rows in self.by_class(values)])


@attrs.frozen(eq=False, kw_only=True)
class Queries:
    """Images to classify.

    Attributes:
        features: `[N, D]`, in float32.
        images: the images and their network, for a classifier that `needs` "images".
        device: where the tensors are, and where new ones belong.
    """

    features: Tensor
    images: Images | None
    device: torch.device


@attrs.frozen(eq=False, kw_only=True)
class Answers:
    """How a composition answered one session's test images. The tensors are a metric's own copies, on the CPU.

    Attributes:
        scores: the aggregator's scores `[N, C]`, in float32. The highest is the prediction.
        confidence: the probability of each prediction `[N]`. Unless the aggregator has probabilities of its own, as
            `vote` does, it is from the softmax of the scores.
        labels: the true labels `[N]`.
        session_sizes: the number of classes in each session so far, the base session first.
    """

    scores: Tensor
    confidence: Tensor
    labels: Tensor
    session_sizes: tuple[int, ...]


@attrs.frozen
class Checkpoints:
    """The store in which one training keeps its progress until it ends."""

    _folder: Path

    def save(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """Replace a checkpoint atomically."""
        with optional_write():
            save_tensors(self._folder / f"{name}.safetensors", tensors)

    def load(self, name: str) -> dict[str, Tensor] | None:
        """Return a checkpoint's tensors on the CPU, or None if there is no whole checkpoint of this name."""
        return load_if_whole(self._folder / f"{name}.safetensors")


@attrs.frozen(eq=False, kw_only=True)
class Training:
    """One session, as a trainer sees it.

    Attributes:
        network: the backbone as the session before left it, on `device`. It is to be trained in place.
        dimensions: the number of dimensions of its features.
        images: this session's training images.
        labels: `[N]`, from `known` to `classes - 1`.
        session: 0 for the base session, and one more for each later one.
        known: the number of classes before this session.
        classes: the number of classes with this session's.
        class_names: the names of all these classes, by label.
        total_classes: the number of classes after the benchmark's last session. It is None for a saved model.
        exports: what the trainer before this one exports, if the backbone has several.
        checkpoints: a store that survives a kill.
        bf16: whether to compute in bfloat16.
        device: where the tensors are, and where new ones belong.
        generator: this instance's source of randomness, on `device`.
    """

    network: nn.Module
    dimensions: int
    images: Images
    labels: Tensor
    session: int = 0
    known: int = 0
    classes: int
    class_names: Sequence[str]
    total_classes: int | None
    exports: Mapping[str, Tensor]
    checkpoints: Checkpoints
    _curve: list[dict[str, Any]]
    bf16: bool
    device: torch.device
    generator: torch.Generator
    _show_epoch: Callable[[Mapping[str, Any]], None] = lambda row: None

    @property
    def main_stage(self) -> str:
        """The name of a stage that has none of its own: "base", or "session" in a later session."""
        return "session" if self.session else "base"

    def record_epoch(
        self,
        epoch: int,
        loss: float,
        *,
        accuracy: float | None = None,
        learning_rate: float | None = None,
        stage: str | None = None,
    ) -> None:
        """Add an epoch, counted from 1, to the result's training curve, and show it to observers.

        The accuracy is in percent. The loop of `fscil_plugins.training` does this by itself. A later session's number
        is added to the stage's name, which is `main_stage` by default.
        """
        stage = stage or self.main_stage
        if self.session:
            stage = f"{stage} {self.session}"
        figures = {"loss": loss, "accuracy": accuracy, "learning_rate": learning_rate}
        finite = {name: _finite_or_none(value) for name, value in figures.items()}
        self._curve.append({"stage": stage, "epoch": int(epoch), **finite})
        self._show_epoch(self._curve[-1])


def _finite_or_none(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


@_hookspec
def prepare_network(network: nn.Module) -> None:
    """A trainer changes the network's structure, or refuses the network. It runs whenever the network is built.

    Example: `network.layer4.append(nn.Dropout(0.1))`
    """


@_hookspec
def train_base(training: Training) -> None:
    """A trainer trains `training.network` in place. It runs once, before any session, unless its result is cached.

    The network and the trainer's learned state are cached, and that state reaches classifiers as `session.exports`.

    Example: `self.head = fit_head_and_network(training.network, training.images, training.labels)`
    """


@_hookspec
def train_session(training: Training) -> None:
    """A trainer trains `training.network` in place on a later session's images, unless its result is cached.

    It runs before the classifiers learn that session. From then on, they all get the changed network's features. The
    trainer has what it learned in `train_base` and in this hook, and nothing that it learned as a classifier.

    Example: `self.fit(training, head, loss, epochs=10, lr=0.001)`
    """


@_hookspec
def encode(network: nn.Module, images: NormalisedImages) -> Tensor:
    """A backbone or a trainer returns the features `[N, D]` of normalised images `[N, 3, H, W]`.

    It runs once per image and network, since features are cached. A trainer's implementation replaces its backbone's,
    for instance to encode several views.

    Example: `return torch.cat([network(images), network(images.flip(3))], 1)`
    """


@_hookspec
def wrap_encode(encode: Callable[[Tensor], Tensor], images: NormalisedImages) -> Tensor:
    """A wrapper returns the features `[N, D]` of normalised images, by calling `encode` as often as it likes.

    `encode` is the backbone with its trainers and with the wrappers before this one. The result is cached.

    Example: `return (encode(images) + encode(images.flip(3))) / 2`
    """


@_hookspec
def after_base(session: Session) -> None:
    """A classifier learns the base classes. It runs as soon as the base session's features exist.

    Example: `self.prototypes = session.class_means()`
    """


@_hookspec
def on_session(session: Session) -> None:
    """A classifier learns a later session's classes, from that session's data alone.

    Example: `self.prototypes = torch.cat([self.prototypes, session.class_means()])`
    """


@_hookspec
def add_names(name_features: Tensor) -> None:
    """A classifier that `needs` "name_features" may learn new classes from those `[new, D]` alone, without any image.

    It runs in place of `on_session` under `--shots 0`, and for a saved model's classes that have no photo yet. Such
    classes come last: no session with images follows.

    Example: `self.weights = torch.cat([self.weights, name_features])`
    """


@_hookspec
def predict(queries: Queries) -> Tensor:
    """A classifier returns finite logits `[N, C]`. No state changes.

    Each row depends on its own image alone, unless the classifier declares itself `transductive`.

    Example: `return queries.features @ self.prototypes.T`
    """


@_hookspec
def aggregate(logits: Mapping[str, Tensor]) -> Tensor:
    """An aggregator turns the classifiers' logits into scores `[N, C]`. It runs after `predict`.

    The logits are given by alias, and are already divided by their temperatures. The highest score wins. Saved models
    take a softmax of the scores, so a logarithmic scale suits them best.

    Example: `return torch.stack(list(logits.values())).amax(0)`
    """


@_hookspec
def class_weights() -> Tensor:
    """A classifier may return one weight vector per class. Results keep their norms after each session.

    Example: `return self.prototypes`
    """


@_hookspec
def add_shots(label: int, features: Tensor) -> str | None:
    """A classifier may learn more features `[N, D]` of a known class, in a saved model.

    This hook and the next two serve the models that can't learn all their photos again, such as those of version 0.2.

    It returns None if its state is now as if the class had come with them, or else a sentence that says how it differs.

    Example: `self.sums[label] += features.sum(0)`
    """


@_hookspec
def remove_class(label: int) -> str | None:
    """A classifier may drop a class from a saved model. Later labels move down by one.

    It returns None if its state is now as if the class had never come, or else a sentence that says how it differs.

    Example: `self.sums = torch.cat([self.sums[:label], self.sums[label + 1 :]])`
    """


@_hookspec
def rename_class(label: int, name: str) -> None:
    """A classifier that uses class names may learn that a class of a saved model has got another.

    Example: `self.text_features[label] = embed(name)`
    """


@_hookspec
def save_state() -> Mapping[str, Tensor]:
    """A plugin returns all its learned state as named tensors, for the cache and for model files.

    The default implementation returns the `learned()` fields.

    Example: `return self.head.state_dict()`
    """


@_hookspec
def load_state(state: Mapping[str, Tensor]) -> None:
    """A new instance of a plugin restores what `save_state` gave. The tensors are on the run's device.

    Example: `self.head.load_state_dict(state)`
    """


@_hookspec
def measure(answers: Answers) -> Mapping[str, float | None]:
    """A metric returns each of its `figures` by name. It runs after each session's test, in the sessions' order.

    A figure may be None in a session where it has no meaning, but not in the last, whose figures are the run's.

    Example: `return {"margin": float(answers.scores.topk(2).values.diff().abs().mean())}`
    """


@_hookspec
def on_epoch(config: Mapping[str, Any], seed: int, epoch: Mapping[str, Any]) -> None:
    """An observer sees an epoch as it ends: its `trainer`, `stage`, `epoch`, `loss`, `accuracy` and `learning_rate`.

    `config` is that of the coming result. The epochs of a cached training come all at once.

    Example: `print(epoch["epoch"], epoch["loss"], file=sys.stderr)`
    """


@_hookspec
def on_session_end(config: Mapping[str, Any], seed: int, figures: Mapping[str, Any]) -> None:
    """An observer sees a session's metrics as soon as it is tested, with its number under "session".

    Example: `print(figures["session"], figures["accuracy"], file=sys.stderr)`
    """


@_hookspec
def on_result(result: Mapping[str, Any]) -> None:
    """An observer sees a copy of a finished result, in the format of `result.json`. It runs once per run or grid cell.

    Example: `print(result["summary"]["last"]["mean"], file=sys.stderr)`
    """
