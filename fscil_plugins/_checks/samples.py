"""Tiny benchmarks that checks run plugins on."""

from collections.abc import Iterator

import attrs
import numpy as np
import torch

from .._engine import Inputs
from .._images.picture import Picture

_BASE, _LATER = 5, (2, 1)


@attrs.frozen(eq=False)
class Sample:
    name: str
    sessions: list[tuple[Inputs, list[int]]]
    queries: Inputs


def _inputs(values: np.ndarray) -> Inputs:
    if values.ndim == 2:
        return torch.from_numpy(values.astype(np.float32))
    pixels = (128 + 50 * values).clip(0, 255).astype(np.uint8)
    return [Picture(image, f"image {row}") for row, image in enumerate(pixels)]


def _sample(
    name: str,
    shape: tuple[int, ...],
    base_shots: int,
    shots: int,
    noise: float = 0.5,
    shift: float = 0,
    zero: bool = False,
) -> Sample:
    random = np.random.default_rng(0)
    centres = random.normal(shift, 1, (_BASE + sum(_LATER), *shape))

    def draw(labels: list[int]) -> Inputs:
        values = centres[labels] + noise * random.normal(size=(len(labels), *shape))
        if zero:  # A whole class, and one image of another.
            values[np.equal(labels, labels[0])] = values[-1] = 0 if len(shape) == 1 else -10
        return _inputs(values)

    sessions, known = [], 0
    for ways in (_BASE, *_LATER):
        labels = [label for label in range(known, known + ways) for _ in range(shots if known else base_shots)]
        sessions.append((draw(labels), labels))
        known += ways
    return Sample(name, sessions, draw(list(range(known))))


def ordinary(images: bool) -> Sample:
    return _sample("ordinary input", (16, 16, 3), 3, 2) if images else _sample("ordinary input", (16,), 9, 5)


def degenerate(images: bool) -> Iterator[Sample]:
    if images:
        yield _sample("black images and one shot", (16, 16, 3), 1, 1, zero=True)
        yield _sample("identical shots", (16, 16, 3), 2, 2, noise=0)
        return
    yield _sample("negative features", (16,), 9, 5, shift=-6)
    yield _sample("zero vectors", (16,), 9, 5, zero=True)
    yield _sample("one shot", (16,), 1, 1)
    yield _sample("identical shots", (16,), 9, 5, noise=0)
    yield _sample("more dimensions than images", (96,), 9, 5)
