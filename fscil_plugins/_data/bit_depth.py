"""Brings images of more than 8 bits down to 8.

Scientific and industrial cameras put 10, 12 or 14 bits of data into files of 16, without saying so. Taken as 16 bits,
such an image is nearly black.
"""

from typing import Any

import numpy as np
from PIL import Image

# The depths of sensors. An image is taken to have the least one that holds its values.
_USUAL_BITS = (8, 10, 12, 14, 16)

# Pillow reads 16-bit colour by the high bytes alone. Told of the opposite byte order, it reads the low bytes.
_OPPOSITE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}
_HIGH_BYTE_OF_14_BITS = 63


def to_8_bits(image: Image.Image | np.ndarray) -> np.ndarray:
    """Scale integers or floats to bytes. Pillow's own conversion clips at 255, which would turn an image white."""
    original = np.asarray(image)
    values = np.nan_to_num(original.astype(np.float32), posinf=0, neginf=0)
    is_float = original.dtype.kind == "f"
    if values.min() <= -1:  # Signed data, as from a CT scanner. Less than that is the overshoot of a filter.
        values -= values.min()
    brightest = float(values.max())
    if is_float and brightest < 2:
        white = 1.0
    else:
        white = next((2**bits - 1 for bits in _USUAL_BITS if brightest < 2**bits), brightest)
    return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)


def has_16_bit_colour(unread: Image.Image) -> bool:
    """Say whether an image that was just opened has 16 bits for each of its colours."""
    tiles = getattr(unread, "tile", [])
    return unread.mode in ("RGB", "RGBA") and bool(tiles) and _raw_mode(tiles[0])[-4:] in _OPPOSITE_ORDER


def deep_colour_to_8_bits(image: Any, second_opening: Any) -> None:
    """Rescale such an image in place, if its data has 14 bits at most. Both arguments are the same unread file."""
    pixels = np.array(image)
    if pixels[..., :3].max() > _HIGH_BYTE_OF_14_BITS:
        return
    second_opening.tile = [_with_opposite_byte_order(tile) for tile in second_opening.tile]
    low_bytes = np.asarray(second_opening)
    pixels[..., :3] = to_8_bits(pixels[..., :3].astype(np.uint16) * 256 + low_bytes[..., :3])
    image.paste(Image.fromarray(pixels))


def _raw_mode(tile: Any) -> str:
    """Return how a part of a file lays out its pixels, such as "RGB;16B"."""
    first_argument = tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args
    return first_argument if isinstance(first_argument, str) else ""


def _with_opposite_byte_order(tile: Any) -> Any:
    mode = _raw_mode(tile)
    opposite = mode[:-4] + _OPPOSITE_ORDER[mode[-4:]]
    return tile._replace(args=opposite if isinstance(tile.args, str) else (opposite, *tile.args[1:]))
