"""The base class of each kind of plugin. `fscil_registry.KINDS` lists the kinds, which are named as these classes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import attrs
import torch
from torch import Tensor, nn

import fscil_registry as registry

from .._common import defaults
from .._common.errors import FscilError
from .._common.options import option
from .._data.items import Benchmark, Data
from .._data.preprocessing import Preprocessing
from ..hookspecs import hookimpl
from .plugin import Plugin


class Dataset(Plugin):
    """A data set provides labelled images, and the protocol that divides them into sessions by default.

    Attributes:
        benchmark: the session sizes and the transform.
        source: a sentence on where to get the data, and how to lay it out under the root.
    """

    benchmark: ClassVar[Benchmark]
    source: ClassVar[str] = ""

    def load(self, root: Path) -> Data:
        """List the items under `root` without decoding them. Raise `FileNotFoundError` if the data is absent."""
        raise NotImplementedError

    def download(self, root: Path) -> None:
        """Download the public part of the data into `root`."""

    def standard_lists(self, root: Path) -> Path | None:
        """Return the folder of the field's `session_K.txt` lists, downloaded if need be, or None if there are none."""
        return None

    def notes_on_lists(self, folder: Path) -> Sequence[str]:
        """Return what results should say about the lists that a run follows, such as that they aren't standard."""
        return ()


@attrs.frozen
class Pin:
    """One version of some pretrained weights: its revision on a model hub, and the SHA-256 of its file.

    Either is "" where it is unknown.
    """

    revision: str = ""
    sha256: str = ""


@attrs.frozen(kw_only=True)
class Weights:
    """What a backbone says about itself before its network is built.

    Attributes:
        source: where the weights come from, in words.
        dimensions: the number of dimensions of the features.
        preprocessing: the test transform that belongs to the weights.
        file: the file of the weights, whose content identifies them. It is None if they are random or in the code.
        patch: the image size must be a multiple of this.
        pretraining: the data that the weights were trained on, such as "ImageNet-21k". It is "" if that is unknown.
        revision: the file's revision on a model hub. Results and saved models record it.
        notes: what results should say about the backbone.
        pooling: how the network turns its last layer into one vector, such as "class token".
        more_files: other files that decide the network, such as its configuration. Their content counts like `file`'s.
    """

    source: str
    dimensions: int
    preprocessing: Preprocessing = Preprocessing()
    file: Path | None = None
    patch: int = 1
    pretraining: str = ""
    revision: str = ""
    notes: Sequence[str] = ()
    pooling: str = ""
    more_files: Sequence[Path] = ()


class Backbone(Plugin):
    """A backbone turns images into features.

    Attributes:
        saved_pin: while a saved model is loaded, the weights that it was fitted with, for `describe` to look for.
    """

    weight: float = option(1.0, "The length of its features when several backbones are joined.", above=0, recipe=False)
    size: int | None = option(None, "The side of the centre crop, in pixels.", least=4, most=4096, recipe=False)
    resize: int | None = option(None, "The short side before cropping, in pixels.", least=4, most=8192, recipe=False)
    mean: tuple[float, ...] | None = option(None, "The RGB mean, on a scale of 0 to 1.", recipe=False)
    std: tuple[float, ...] | None = option(None, "The RGB standard deviation.", above=0, recipe=False)

    saved_pin: Pin | None = attrs.field(default=None, init=False, repr=False)

    @property
    def untrained(self) -> bool:
        """Whether the weights are random, so that the backbone needs a trainer."""
        return False

    def describe(self) -> Weights:
        """Find the weights, and download them if need be. Every run calls this, so keep heavy imports out of it."""
        raise NotImplementedError

    def build(self, weights: Weights, size: int) -> nn.Module:
        """Return the network with its weights, for square images of this side. A fully cached run never calls this."""
        raise NotImplementedError

    def checkpoint_key(self, key: str) -> str:
        """Return what the field's checkpoints call an entry of the network's state dict, for exported weights."""
        return key

    @hookimpl
    def encode(self, network: nn.Module, images: Tensor) -> Tensor:
        features: Tensor = network(images)
        return features


class Trainer(Plugin):
    """A trainer trains the backbone that is named before it, in `train_base`, in `train_session` or in both.

    It may follow another trainer, and then starts from the network that this one leaves. Only the last one of a
    backbone may have `train_session`.

    Attributes:
        exports: the names of the learned fields that classifiers may count on. "head" is `[base classes, D]`.
        check_backbone: the backbone that `fscil plugins check` trains with it, and any trainers before it.
        only_loads: whether `train_base` loads a network that was trained elsewhere, so that the log says so.
    """

    exports: ClassVar[Collection[str]] = ()
    check_backbone: ClassVar[str] = defaults.CHECK_BACKBONE
    only_loads: ClassVar[bool] = False

    @property
    def stored_images(self) -> int:
        """The number of training images that the trainer keeps for `train_session`. Results show it."""
        return 0

    def check_base_session(
        self, base_classes: Sequence[str], all_classes: Sequence[str], preprocessing: Preprocessing
    ) -> Sequence[str]:
        """Raise `FscilError` if the trainer can't serve a base session, or return what results should say about it.

        It runs before any heavy work, also if the training is cached. `all_classes` has every class of the data, in
        the data's own order, whether or not a session uses it. Both have the classes' ids, where the data has any.
        """
        return ()

    def images_seen(self) -> Collection[int] | None:
        """Return the images that it has learned from outside this run, as `--export-weights` lists them.

        A run that tests on them is refused. None says that there are such images, but nobody knows which.
        """
        return ()


class Wrapper(Plugin):
    """A wrapper changes how the backbone that is named before it encodes, in `wrap_encode`. It learns nothing.

    It follows the backbone's trainers, if there are any. A frozen backbone stays frozen, so its models are calibrated.

    Attributes:
        check_backbone: the backbone that `fscil plugins check` wraps with it.
    """

    check_backbone: ClassVar[str] = defaults.CHECK_BACKBONE


class Classifier(Plugin):
    """A classifier learns classes from features in `after_base` and `on_session`, and gives logits in `predict`.

    Attributes:
        steady_logits: whether an image gets about the same logits from a fold of the data as from all of it, and after
            later sessions. If so, a saved model may use them to reject unknown images.
        learns_at_once: whether a saved model gives it all its classes as base classes. Otherwise the classes of each
            `add` come as a session of their own, as in a benchmark.
        draws_as: the name of the classifier of which it is a variant. It then gets that one's random numbers, so that
            the two differ by their methods alone.
        check_backbone: the backbones and trainers on which `fscil plugins check` runs it, as `--plugins` takes them. By
            default it gets random features, or a small trained network if it `needs` more.
    """

    check_backbone: ClassVar[str] = ""
    steady_logits: ClassVar[bool] = False
    learns_at_once: ClassVar[bool] = False
    draws_as: ClassVar[str] = ""

    temperature: float = option(1.0, "The logits are divided by this before aggregation.", above=0, recipe=False)

    @property
    def needs(self) -> Collection[str]:
        """What the classifier needs beyond features: "images", "name_features", and its trainer's `exports`."""
        return ()

    @property
    def transductive(self) -> bool:
        """Whether an image's logits depend on the other queries. If so, `predict` gets all of them at once.

        These are a session's test images, or the images of one call to a saved model. Results say so.
        """
        return False

    @property
    def stored_images(self) -> int:
        """The number of training images that the classifier keeps. Results show it."""
        return 0

    @property
    def caveats(self) -> Sequence[str]:
        """What readers must know in order to compare its figures, once it has learned. Every table says it."""
        return ()

    def take_choices(self, fitted: Self) -> None:
        """Take over the settings that `fitted` chose in its base session, and don't choose them again in `after_base`.

        A saved model calls this on the classifier of each fold that calibrates it, so that their logits are alike, and
        after an edit that leaves the photos as they were on which the settings were chosen.
        """

    def memory(self, classes: int, dimensions: int) -> int:
        """Return the bytes that the classifier would need, by default for a few vectors per class.

        A run whose classifiers together are past the limit is refused.
        """
        return 4 * torch.float32.itemsize * classes * dimensions


def exports_needed_by(classifier: Classifier) -> list[str]:
    return [need for need in classifier.needs if need not in ("images", "name_features")]


class Method(Trainer, Classifier):
    """A method is a trainer with an inference of its own. As a classifier, it sees its own backbone's raw features."""

    classify: bool = option(True, "Take part in predictions. With false, only its network is used.", recipe=False)


class Aggregator(Plugin):
    """An aggregator turns the classifiers' logits into one score per class, in `aggregate`."""

    def probabilities(self, logits: Mapping[str, Tensor], scores: Tensor) -> Tensor:
        """Return how probable it holds each class, `[N, C]`. Metrics get that of the prediction as its confidence."""
        return scores.softmax(1)


class Metric(Plugin):
    """A metric adds figures of its own to results, tables and tuning, in `measure`. It can't affect learning.

    Attributes:
        figures: for each figure's name, whether a "higher" or a "lower" value is better.
    """

    figures: ClassVar[Mapping[str, str]] = {}


class Observer(Plugin):
    """An observer sees a run in `on_epoch`, `on_session_end` and `on_result`, and changes nothing."""


BASE_CLASSES = {base_class.__name__.lower(): base_class for base_class in Plugin.__subclasses__()}


def kind_of(cls: object, name: str) -> str:
    """Return the kind of a plugin class, or refuse what is none. A `Method` counts as a trainer."""
    if isinstance(cls, type):
        for kind in registry.KINDS:
            if issubclass(cls, BASE_CLASSES[kind]):
                return kind
    base_classes = ", ".join(BASE_CLASSES[kind].__name__ for kind in registry.KINDS)
    raise FscilError(f"'{name}' is not a plugin. Derive it from one of {base_classes}.")
