"""Tells whether a faster way of encoding gives the features that fp32 does."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..._data.lazy_image import LazyImage
from .runtimes import Runtime

IMAGES_CHECKED = 4

# Rounding in int8 leaves a large transformer's features at about 0.98. Ones that it spoils lie far below.
LEAST_COSINE = 0.95


def sample_of(images: Iterable[LazyImage]) -> list[LazyImage]:
    """Return a few of the images, and the same ones in whatever order they come."""
    return sorted(images, key=lambda image: image.digest)[:IMAGES_CHECKED]


def least_cosine(fast: Runtime, exact: Runtime, images: Sequence[LazyImage]) -> float:
    """Return the least cosine between the two runtimes' features. Images that fp32 fails on too say nothing."""
    cosines = [1.0]
    for found, expected in zip(_features(fast, images), _features(exact, images), strict=True):
        if np.isfinite(expected).all() and expected.any():
            lengths = np.linalg.norm(found) * np.linalg.norm(expected)
            cosines.append(float(found @ expected / lengths) if 0 < lengths < np.inf else 0.0)
    return min(cosines)


def _features(runtime: Runtime, images: Sequence[LazyImage]) -> list[np.ndarray]:
    return [vector.astype(np.float64) for batch in runtime.run(images) for vector in batch.features]
