"""Images and networks that need no download."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image
from torch import nn

from .._common.streams import map_in_threads
from .._data.preprocessing import Preprocessing
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.networks.branch import make_branches
from .._plugins.composition import compose_backbones
from .._plugins.kinds import Backbone, Weights
from .._plugins.selection import Plugins, select_plugins

# The usual size and quality of a benchmark's photos. The grain gives the decoder detail to work on.
_PHOTO_SIZE = (500, 375)
_PHOTO_QUALITY = 90
_GRAIN = 24

_COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 200, 40),
    "blue": (40, 40, 200),
    "yellow": (200, 200, 40),
    "cyan": (40, 200, 200),
    "magenta": (200, 40, 200),
}
_COLOURED_SIDE = 16


class TinyTransformer(Backbone):
    """A vision transformer of two blocks, with random weights."""

    architecture: ClassVar[str] = "vit_tiny_patch16_224"
    changes: ClassVar[Mapping[str, object]] = {"depth": 2}
    dimensions: ClassVar[int] = 192
    patch: ClassVar[int] = 16
    preprocessing: ClassVar[Preprocessing] = Preprocessing(size=32, resize=36)

    def describe(self) -> Weights:
        return Weights(source="random", dimensions=self.dimensions, patch=self.patch, preprocessing=self.preprocessing)

    def build(self, weights: Weights, size: int) -> nn.Module:
        import timm

        return timm.create_model(self.architecture, num_classes=0, img_size=size, **self.changes)


class SmallTransformer(TinyTransformer):
    """The default backbone's network, with random weights."""

    architecture = "vit_small_patch14_dinov2"
    changes: ClassVar[Mapping[str, object]] = {}
    dimensions = 384
    patch = 14
    preprocessing = Preprocessing()


def engine_of(plugins: Plugins, hardware: Hardware, options: Mapping[str, object] | None = None) -> Engine:
    """Return an engine of a backbone, and perhaps its trainer."""
    composition = compose_backbones(select_plugins(plugins, on_images=True), options or {})
    return Engine(composition, make_branches(composition), hardware, seed=0)


def write_photos(folder: Path, count: int) -> list[Path]:
    """Write JPEG files of coloured blurs under a fine grain, and return them."""
    return list(map_in_threads(functools.partial(_write_photo, folder), range(count)))


def _write_photo(folder: Path, number: int) -> Path:
    random = np.random.default_rng(number)
    blurs = Image.fromarray(random.integers(256 - _GRAIN, size=(3, 4, 3), dtype=np.uint8))
    pixels = np.asarray(blurs.resize(_PHOTO_SIZE, Image.Resampling.BILINEAR))
    file = folder / f"{number}.jpg"
    grain = random.integers(_GRAIN, size=(*pixels.shape[:2], 1), dtype=np.uint8)
    Image.fromarray(pixels + grain).save(file, quality=_PHOTO_QUALITY)
    return file


def coloured_classes(images: int, seed: int) -> dict[str, list[Image.Image]]:
    """Return six classes of small noisy images, which any working network tells apart by their colours."""
    random = np.random.default_rng(seed)
    noise = random.integers(-40, 40, size=(len(_COLOURS), images, _COLOURED_SIDE, _COLOURED_SIDE, 3))
    return {
        name: [Image.fromarray((colour + pixels).astype(np.uint8)) for pixels in noise[label]]
        for label, (name, colour) in enumerate(_COLOURS.items())
    }
