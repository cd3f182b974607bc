"""The tiny synthetic benchmarks that the checks run plugins on."""

import attrs
import numpy as np
import torch

from ..._data.items import Inputs
from ..._data.lazy_image import LazyImage
from ..._engine.names import NameFeatures

_SESSION_SIZES = (5, 2, 1)
CLASS_NAMES = ("rose", "tulip", "daisy", "lily", "iris", "poppy", "lotus", "orchid")
_IMAGE_SHAPE = (16, 16, 3)

# An image's values are drawn as those of features are, and then mapped to bytes.
_MIDDLE_GREY = 128
_GREY_LEVELS_PER_UNIT = 50
_BLACK = -10


@attrs.frozen(eq=False)
class Sample:
    """A tiny benchmark.

    Attributes:
        name: what is special about it, for messages.
        sessions: each session's training inputs and labels.
        queries: one input per class.
    """

    name: str
    sessions: list[tuple[Inputs, list[int]]]
    queries: Inputs


@attrs.frozen
class _Design:
    """How a sample is drawn. Each class has a random centre, and its items lie around it.

    Attributes:
        shape: the shape of one item, which is a feature vector or an image.
        noise: the standard deviation of the items around their centre.
        shift: the mean of the centres.
        with_zeros: whether one class, and one item of another, are zero vectors or black images in each session.
    """

    name: str
    shape: tuple[int, ...] = (16,)
    base_shots: int = 9
    shots: int = 5
    noise: float = 0.5
    shift: float = 0
    with_zeros: bool = False

    @property
    def makes_images(self) -> bool:
        return len(self.shape) > 1


_ORDINARY_FEATURES = _Design("ordinary input")
_ORDINARY_IMAGES = _Design("ordinary input", _IMAGE_SHAPE, base_shots=3, shots=2)
_DEGENERATE_FEATURES = (
    _Design("negative features", shift=-6),
    _Design("zero vectors", with_zeros=True),
    _Design("one shot", base_shots=1, shots=1),
    _Design("identical shots", noise=0),
    _Design("more dimensions than images", shape=(96,)),
)
_DEGENERATE_IMAGES = (
    _Design("black images and one shot", _IMAGE_SHAPE, base_shots=1, shots=1, with_zeros=True),
    _Design("identical shots", _IMAGE_SHAPE, base_shots=2, shots=2, noise=0),
)


def ordinary(*, images: bool) -> Sample:
    return _make_sample(_ORDINARY_IMAGES if images else _ORDINARY_FEATURES)


def degenerate(*, images: bool) -> list[Sample]:
    return [_make_sample(design) for design in (_DEGENERATE_IMAGES if images else _DEGENERATE_FEATURES)]


def name_features(dimensions: int) -> NameFeatures:
    """Return the centres of an ordinary sample's classes, as the features of their names."""
    centres = np.random.default_rng(0).normal(size=(len(CLASS_NAMES), dimensions))
    return NameFeatures.from_rows(CLASS_NAMES, [torch.from_numpy(centres.astype(np.float32))])


def _make_sample(design: _Design) -> Sample:
    random = np.random.default_rng(0)
    centres = random.normal(design.shift, 1, (sum(_SESSION_SIZES), *design.shape))

    def draw(labels: list[int]) -> Inputs:
        values = centres[labels] + design.noise * random.normal(size=(len(labels), *design.shape))
        if design.with_zeros:
            zero = _BLACK if design.makes_images else 0
            values[np.equal(labels, labels[0])] = zero
            values[-1] = zero
        return _as_images(values) if design.makes_images else torch.from_numpy(values.astype(np.float32))

    sessions = []
    known = 0
    for size in _SESSION_SIZES:
        shots = design.base_shots if known == 0 else design.shots
        labels = np.repeat(range(known, known + size), shots).tolist()
        sessions.append((draw(labels), labels))
        known += size
    return Sample(design.name, sessions, draw(list(range(known))))


def _as_images(values: np.ndarray) -> list[LazyImage]:
    pixels = (_MIDDLE_GREY + _GREY_LEVELS_PER_UNIT * values).clip(0, 255).astype(np.uint8)
    return [LazyImage(image, f"image {row}") for row, image in enumerate(pixels)]
