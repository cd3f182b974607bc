"""Decodes photos, as people have them, to upright 8-bit RGB."""

import functools
import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.

_HEIF_SUFFIXES = {".heic", ".heif"}
_JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
_OTHER_SUFFIXES = {".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".jp2"}
IMAGE_SUFFIXES = _HEIF_SUFFIXES | _JPEG_SUFFIXES | _OTHER_SUFFIXES

# A JPEG's reduced decoding is a coarse filter. It stays this many times larger than needed, for the proper filter.
_DRAFT_MARGIN = 3

_FROM_16_TO_8_BITS = 255 / 65535


@functools.cache
def _formats() -> list[str]:
    """Set Pillow up on first use, and return the formats that it may try, JPEG first.

    Formats that Pillow would hand to other programs, such as EPS, stay out. Pillow's own limit on pixels is raised to
    ours, for the whole process.
    """
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    if importlib.util.find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    formats = {name for suffix, name in Image.registered_extensions().items() if suffix in IMAGE_SUFFIXES}
    readable = formats & Image.OPEN.keys()
    return ["JPEG", *sorted(readable - {"JPEG"})]


def decode(path: Path, short_side: int) -> Image.Image:
    """Read an image file. A JPEG that is far larger than `short_side` is decoded at a reduced size."""
    if path.suffix.lower() in _HEIF_SUFFIXES and "HEIF" not in _formats():
        raise ValueError("HEIC needs the extra `heic`: pip install pillow-heif")
    too_large = f"it is past the limit of {MAX_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(too_large)
            least_side = _DRAFT_MARGIN * short_side
            image.draft(None, (least_side, least_side))
            return upright_rgb(image)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except UnidentifiedImageError:
        raise ValueError("it is empty or not an image") from None


def upright_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation, lay any transparency on white, and convert to 8-bit RGB."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_8_bit_grey(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bit_grey(image: Image.Image) -> Image.Image:
    """Scale an image of integers or floats. Pillow's own conversion clips at 255, which would turn it white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.mode != "F":
        values = values * _FROM_16_TO_8_BITS
    elif values.max() <= 1:
        values = values * 255
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
