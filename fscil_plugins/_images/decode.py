"""Photos as people have them, to upright 8-bit RGB."""

import functools
import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.

_HEIF = {".heic", ".heif"}
SUFFIXES = _HEIF | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".jp2"),
}

# JPEG's reduced decoding is a coarse filter, so a margin is left for the proper one.
_DRAFT_MARGIN = 3


@functools.cache
def _formats() -> list[str]:
    """Set Pillow up, on first use. Formats that it would hand to other programs, such as EPS, stay out."""
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    if importlib.util.find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    named = {name for suffix, name in Image.registered_extensions().items() if suffix in SUFFIXES}
    return sorted(named & Image.OPEN.keys(), key=lambda name: name != "JPEG")


def decode(path: Path, short_side: int) -> Image.Image:
    """Read a file, at a reduced size if it is a JPEG far larger than `short_side`."""
    if path.suffix.lower() in _HEIF and "HEIF" not in _formats():
        raise ValueError("HEIC needs the extra `heic`: pip install pillow-heif")
    too_large = f"it is past the limit of {MAX_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(too_large)
            image.draft(None, (_DRAFT_MARGIN * short_side,) * 2)
            return upright_rgb(image)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except UnidentifiedImageError:
        raise ValueError("it is empty or not an image") from None


def upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns deep grey images white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        scale = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        image = Image.fromarray((values * scale).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
