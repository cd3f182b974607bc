"""Checks a saved model's backbones by their behaviour, since a model outlives the code that it was fitted with."""

import attrs
import numpy as np
import torch
from loguru import logger
from torch import Tensor

from .._common.errors import FscilError
from .._data.lazy_image import LazyImage
from .._engine.network import EncodeHook, Network
from .._engine.runtimes import EagerRuntime

# Features may differ by this share of their length. Rounding on another machine or device stays far below it.
_TOLERANCE = 2e-3


def probe_features(network: Network) -> Tensor:
    """Return a network's features `[D]` of the probe image. They are in fp32, whatever the model's precision."""
    preprocessing = network.branch.preprocessing
    image = LazyImage(_probe_pixels(preprocessing.resize), "the probe image")
    hardware = attrs.evolve(network.hardware, precision="fp32")
    runtime = EagerRuntime(EncodeHook(network), preprocessing, hardware)
    runtime.batch_size = 2  # A network that squeezes its output can't take a single image.
    with network.encoding(), hardware.true_fp32():
        (batch,) = runtime.run([image, image])
    return torch.from_numpy(batch.features[0])


def _probe_pixels(side: int) -> np.ndarray:
    """Return colour gradients under a fine texture, with no symmetry. Model files rely on these very pixels."""
    rows, columns = np.mgrid[:side, :side]
    gradients = np.stack([rows * 160 // side, columns * 160 // side, (2 * rows + columns) * 50 // side], axis=2)
    textures = np.stack([rows * columns, rows * rows + 3 * columns, 7 * rows + columns * columns], axis=2) % 96
    return (gradients + textures).astype(np.uint8)


def check_probe(network: Network, saved: Tensor) -> None:
    """Warn if a network no longer gives the features that a model file has of the probe image."""
    found = probe_features(network)
    names = " with ".join(f"'{member.alias}'" for member in network.branch.members)
    remedy = "Restore the code and the libraries that it was fitted with, or fit it again."
    if found.shape != saved.shape:
        raise FscilError(f"{names} now gives {len(found)} dimensions, and the model takes {len(saved)}. {remedy}")
    if not (found - saved).norm() <= _TOLERANCE * saved.norm():  # This is also true of NaN.
        logger.warning(
            "{} now gives other features than when the model was fitted, so its answers may be wrong. {}", names, remedy
        )
