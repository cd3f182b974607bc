"""Decodes photos, as people have them, to upright 8-bit RGB."""

import contextlib
import functools
import importlib.util
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from .bit_depth import deep_colour_to_8_bits, has_16_bit_colour, to_8_bits

MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.

_HEIF_SUFFIXES = {".heic", ".heif"}
_JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
_OTHER_SUFFIXES = {".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".jp2"}
IMAGE_SUFFIXES = _HEIF_SUFFIXES | _JPEG_SUFFIXES | _OTHER_SUFFIXES

# A JPEG's reduced decoding is a coarse filter. It stays this many times larger than needed, for the proper filter.
_DRAFT_MARGIN = 3

# What turns an image upright, by the number of its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@functools.cache
def _formats() -> list[str]:
    """Set Pillow up on first use, and return the formats that it may try, JPEG first.

    Formats that Pillow would hand to other programs, such as EPS, stay out. Two of Pillow's limits are raised, for the
    whole process: that on pixels to ours, and that on one text in a PNG to the one on all its texts together.
    """
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    # Photo editors write their whole history into a text.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # It reports odd EXIF tags.
    if importlib.util.find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    formats = {name for suffix, name in Image.registered_extensions().items() if suffix in IMAGE_SUFFIXES}
    readable = formats & Image.OPEN.keys()
    return ["JPEG", *sorted(readable - {"JPEG"})]


class TooManyPixelsError(ValueError):
    """An image is past a limit on pixels."""


@contextlib.contextmanager
def opened(file: Path | bytes, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Open an image file or its content. Only its header is read, which is enough to refuse it for its size."""
    if isinstance(file, Path) and file.suffix.lower() in _HEIF_SUFFIXES and "HEIF" not in _formats():
        raise ValueError("HEIC needs the extra `heic`: pip install pillow-heif")
    too_large = f"it is past the limit of {max_pixels:,} pixels"
    try:
        with Image.open(file if isinstance(file, Path) else io.BytesIO(file), formats=_formats()) as image:
            if image.width * image.height > max_pixels:
                raise TooManyPixelsError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise TooManyPixelsError(too_large) from None
    except UnidentifiedImageError:
        raise ValueError("it is empty or not an image") from None


def decode(file: Path | bytes, short_side: int) -> Image.Image:
    """Read an image file or its content. A JPEG that is far larger than `short_side` is decoded at a reduced size."""
    with opened(file) as image:
        if has_16_bit_colour(image):
            with opened(file) as second_opening:
                deep_colour_to_8_bits(image, second_opening)
        least_side = _DRAFT_MARGIN * short_side
        image.draft(None, (least_side, least_side))
        return upright_rgb(image)


def upright_rgb(image: Image.Image) -> Image.Image:
    """Return a new image in 8-bit RGB, with the EXIF orientation applied and any transparency laid on white."""
    image.load()  # This turns a TIFF upright already.
    turn = _turn_to_upright(image)
    image = image.copy() if turn is None else image.transpose(turn)
    if image.mode.startswith("I") or image.mode == "F":
        image = Image.fromarray(to_8_bits(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info = {}  # With its EXIF data, the image would be turned again if it came here a second time.
    return image


def _turn_to_upright(image: Image.Image) -> Image.Transpose | None:
    """Read the one tag that matters. Pillow's `exif_transpose` writes all tags again, which fails on an odd one."""
    try:
        return _TURNS.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # Damaged EXIF data raises many types, and the pixels are as good without it.
        return None
