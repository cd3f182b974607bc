"""An image that is identified by its content, and decoded only on demand."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from .._common.digests import digest_of, file_digest
from .._common.errors import FscilError, listing
from .decoding import decode, upright_rgb


class DamagedImagesError(FscilError):
    """Some images can't be read."""


def damaged_images_error(problems: Iterable[str]) -> DamagedImagesError:
    """Return one error that names all the damaged images. Each problem is an image's name with the cause."""
    unique = sorted(set(problems))
    return DamagedImagesError(
        f"{len(unique)} of the images can't be read: {listing(unique, at_most=50)}. "
        "Mend or remove them, or pass --skip-damaged."
    )


class LazyImage:
    """An image file or its content, an array of bytes, or a function that gives a PIL image. `name` is for messages."""

    def __init__(self, source: Path | bytes | np.ndarray | Callable[[], Image.Image], name: str) -> None:
        self.source = source
        self.name = name

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the file or of the pixels."""
        if isinstance(self.source, Path):
            try:
                return file_digest(self.source)
            except OSError:
                # Decoding will name it, together with the other damaged files.
                return digest_of("unreadable", str(self.source))
        if isinstance(self.source, bytes):
            return hashlib.sha256(self.source).hexdigest()
        pixels = self.source if isinstance(self.source, np.ndarray) else np.asarray(self.load(short_side=0))
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()

    def load(self, short_side: int) -> Image.Image:
        """Return the image in RGB, or raise `DamagedImagesError`. A file may be reduced, but not below `short_side`."""
        try:
            if isinstance(self.source, Path | bytes):
                return decode(self.source, short_side)
            if isinstance(self.source, np.ndarray):
                return upright_rgb(Image.fromarray(self.source))
            return upright_rgb(self.source())
        except Exception as error:  # Pillow's decoders raise many types.
            cause = getattr(error, "strerror", None) or error
            raise DamagedImagesError(f"{self.name} ({cause})") from error

    def problem(self) -> str | None:
        """Return the image's name with the reason why it can't be read, or None if it can."""
        try:
            self.load(short_side=1)
        except DamagedImagesError as error:
            return str(error)
        return None


def problems_of(images: Iterable[LazyImage]) -> list[str]:
    """Try to read each image, and return the problems of those that are damaged."""
    problems = (image.problem() for image in images)
    return [problem for problem in problems if problem]
