"""An image that is identified by its content and decoded only on demand."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from .._errors import FscilError, listing
from .._files import file_digest
from .decode import decode, upright_rgb


class DamagedImagesError(FscilError):
    """Some images can't be read."""


def damaged(problems: Iterable[str]) -> DamagedImagesError:
    unique = sorted(set(problems))
    return DamagedImagesError(
        f"{len(unique)} of the images can't be read: {listing(unique, 50)}. "
        "Mend or remove them, or pass --skip-damaged."
    )


class Picture:
    def __init__(self, source: Path | np.ndarray | Callable[[], Image.Image], name: str) -> None:
        self.source, self.name = source, name

    @functools.cached_property
    def digest(self) -> str:
        if isinstance(self.source, Path):
            try:
                return file_digest(self.source)
            except OSError:
                return f"unreadable {self.source}"  # Decoding names it, together with the other damaged files.
        pixels = self.source if isinstance(self.source, np.ndarray) else np.asarray(self.load(0))
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()

    def load(self, short_side: int) -> Image.Image:
        """The image in RGB, or `DamagedImagesError` with its name and the cause."""
        try:
            if isinstance(self.source, Path):
                return decode(self.source, short_side)
            return upright_rgb(Image.fromarray(self.source) if isinstance(self.source, np.ndarray) else self.source())
        except Exception as error:  # Pillow's decoders raise many types.
            raise DamagedImagesError(f"{self.name} ({getattr(error, 'strerror', None) or error})") from error

    def problem(self) -> str | None:
        """Why the image can't be read, if it can't."""
        try:
            self.load(1)
        except DamagedImagesError as error:
            return str(error)
        return None
