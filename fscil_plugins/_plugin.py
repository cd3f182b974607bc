"""The base class of each kind of plugin."""

import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
from torch import Tensor, nn

from . import _defaults
from ._data.table import Benchmark, Data
from ._errors import FscilError
from ._images.preprocessing import Preprocessing
from ._options import option, parse_options
from ._tensors import prefixed, under
from .hookspecs import hookimpl

INTERFACE = 1


def learned(*, init: Literal[False] = False) -> Any:
    """Declare learned state: a tensor, or a dict of tensors. It is None until set, and is saved and loaded for you."""
    return attrs.field(default=None, init=init, repr=False, metadata={"learned": True})


@typing.dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(option, learned))
class Plugin:
    """Subclasses become attrs classes by themselves: declare `option()` and `learned()` fields, and add no decorator.

    The docstring's first line is the summary in `fscil plugins`.

    Attributes:
        interface: the version of the plugin interface that the class was written for.
        paper: where the method was published.
        quick_options: options with which `fscil plugins check` takes seconds.
    """

    interface: ClassVar[int] = 1
    paper: ClassVar[str] = ""
    quick_options: ClassVar[Mapping[str, object]] = {}

    def __init_subclass__(cls) -> None:
        # pluggy tells plugins apart by equality, so instances must compare by identity.
        attrs.define(cls, eq=False, slots=False, kw_only=True, auto_attribs=True, on_setattr=attrs.setters.NO_OP)

    def __attrs_post_init__(self) -> None:
        parse_options(self)
        self.check_options()

    def check_options(self) -> None:
        """Raise `FscilError` if the options don't go together. Runs before any heavy work."""

    def _learned_names(self) -> list[str]:
        return [field.name for field in attrs.fields(typing.cast(Any, type(self))) if field.metadata.get("learned")]

    @hookimpl
    def save_state(self) -> Mapping[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name in self._learned_names():
            value = getattr(self, name)
            if isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, Mapping):
                state |= prefixed(name, value)
            elif value is not None:
                raise TypeError(f"the learned field '{name}' must hold a tensor or a dict of tensors")
        return state

    @hookimpl
    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name in self._learned_names():
            setattr(self, name, state[name] if name in state else under(name, state) or None)


class Dataset(Plugin):
    """Labelled images and their default protocol.

    Attributes:
        benchmark: the session sizes and transforms.
        source: where to get the data, and how to lay it out under the root.
    """

    benchmark: ClassVar[Benchmark]
    source: ClassVar[str] = ""

    def load(self, root: Path) -> Data:
        """List the items under `root` without decoding them. Raise `FileNotFoundError` if the data is absent."""
        raise NotImplementedError

    def download(self, root: Path) -> None:
        """Fetch what is public into `root`."""

    def standard_lists(self, root: Path) -> Path | None:
        """The folder of the field's `session_K.txt` lists, fetched if need be. None where there are none."""
        return None


@attrs.frozen(kw_only=True)
class Weights:
    """What a backbone says of itself before its network is built.

    Attributes:
        source: where the weights come from, for people.
        dimensions: the width of the features.
        preprocessing: the weights' own test transform.
        file: the weights, whose content identifies them. None if they are random or part of the code.
        patch: the image size must be a multiple of this.
        pretraining: the data that the weights have seen, such as "ImageNet".
    """

    source: str
    dimensions: int
    preprocessing: Preprocessing = Preprocessing()
    file: Path | None = None
    patch: int = 1
    pretraining: str = ""


class Backbone(Plugin):
    """Turns images into features."""

    weight: float = option(1.0, "Scales the unit features when several backbones are joined.", above=0, recipe=False)
    size: int | None = option(None, "The side of the centre crop, in pixels.", least=4, most=4096, recipe=False)
    resize: int | None = option(None, "The short side before cropping.", least=4, most=8192, recipe=False)
    mean: tuple[float, ...] | None = option(None, "The RGB mean, on a scale of 0 to 1.", recipe=False)
    std: tuple[float, ...] | None = option(None, "The RGB standard deviation.", above=0, recipe=False)

    @property
    def untrained(self) -> bool:
        """Whether the weights are random, so that the backbone needs a trainer."""
        return False

    def describe(self) -> Weights:
        """Find the weights, fetching them if need be. Runs on every run, so keep heavy imports out of it."""
        raise NotImplementedError

    def build(self, weights: Weights, size: int) -> nn.Module:
        """The network with its weights, for square images of this side. Runs only when the cache doesn't serve."""
        raise NotImplementedError

    @hookimpl
    def encode(self, network: nn.Module, images: Tensor) -> Tensor:
        features: Tensor = network(images)
        return features


class Trainer(Plugin):
    """Trains the backbone named just before it, in `train_base`.

    Attributes:
        exports: the names of learned fields that classifiers may count on. "head" is `[base classes, D]`.
        check_backbone: the backbone that `fscil plugins check` trains with it.
    """

    exports: ClassVar[Collection[str]] = ()
    check_backbone: ClassVar[str] = _defaults.CHECK_BACKBONE


class Classifier(Plugin):
    """Turns features into logits, in `after_base`, `on_session` and `predict`."""

    temperature: float = option(1.0, "Divides the logits before aggregation.", above=0, recipe=False)

    @property
    def needs(self) -> Collection[str]:
        """What it needs beyond features: "images", and names among the trainer's `exports`."""
        return ()

    @property
    def stored_images(self) -> int:
        """How many training images it keeps. Results show the number."""
        return 0

    def memory(self, classes: int, dimensions: int) -> int:
        """The bytes that it would need, where that can be large. A run past the limit is refused at once."""
        return 0


class Method(Trainer, Classifier):
    """A trainer with an inference of its own. As a classifier it sees the raw features of its own backbone."""

    classify: bool = option(True, "Take part in predictions. False keeps only the trained network.", recipe=False)


class Aggregator(Plugin):
    """Turns the classifiers' logits into one score, in `aggregate`."""


class Observer(Plugin):
    """Sees results, in `on_result`, and changes nothing."""


@attrs.frozen(kw_only=True)
class Preset:
    """A named composition.

    Attributes:
        summary: one line for `fscil plugins`.
        plugins: as for `--plugins`.
        options: values by `ALIAS.OPTION`.
        datasets: by data set name, options in place of `options`. The key "plugins" replaces the composition.
    """

    summary: str
    plugins: str
    options: Mapping[str, Any] = attrs.field(factory=dict)
    datasets: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict)


KINDS: dict[str, type[Plugin]] = {
    "dataset": Dataset,
    "backbone": Backbone,
    "trainer": Trainer,
    "classifier": Classifier,
    "aggregator": Aggregator,
    "observer": Observer,
}


def kind_of(cls: object, name: str) -> str:
    """The kind of a plugin class that this version can run."""
    for kind, parent in KINDS.items():
        if isinstance(cls, type) and issubclass(cls, parent):
            if cls.interface != INTERFACE:
                raise FscilError(
                    f"The plugin '{name}' was made for interface version {cls.interface}, and this fscil has version "
                    f"{INTERFACE}. Upgrade whichever is older."
                )
            return kind
    raise FscilError(f"'{name}' is no plugin. Derive it from {', '.join(c.__name__ for c in KINDS.values())}.")
