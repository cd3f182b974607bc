"""A fixed synthetic image, whose features tell whether a network still behaves as it did."""

import numpy as np
from torch import Tensor

from ..._data.lazy_image import LazyImage
from ..._data.preprocessing import Preprocessing

# A probe's values may differ by this share of their length. Rounding on another machine or device stays below it.
_TOLERANCES = {"fp32": 2e-3, "bf16": 0.1, "fp16": 0.1, "int8": 0.1}


def probe_batch(preprocessing: Preprocessing) -> list[LazyImage]:
    """Return the image twice, since a network that squeezes its output can't take a single one."""
    return [LazyImage(_pixels(preprocessing.resize), "the probe image") for _ in range(2)]


def _pixels(side: int) -> np.ndarray:
    """Return colour gradients under a fine texture, with no symmetry. Model files rely on these very pixels."""
    rows, columns = np.mgrid[:side, :side]
    gradients = np.stack([rows * 160 // side, columns * 160 // side, (2 * rows + columns) * 50 // side], axis=2)
    textures = np.stack([rows * columns, rows * rows + 3 * columns, 7 * rows + columns * columns], axis=2) % 96
    return (gradients + textures).astype(np.uint8)


def probes_agree(found: np.ndarray | Tensor, saved: np.ndarray | Tensor, precision: str = "fp32") -> bool:
    """Say whether two probes differ by no more than rounding. One that has NaN agrees with none."""
    found, saved = np.asarray(found), np.asarray(saved)
    if found.shape != saved.shape:
        return False
    return bool(np.linalg.norm(found - saved) <= _TOLERANCES[precision] * np.linalg.norm(saved))
