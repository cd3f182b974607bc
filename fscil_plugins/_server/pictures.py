"""Finds pictures of a model's photos. The model itself has only their features."""

import functools
import threading
from pathlib import Path

from .._data.image_files import find_images
from .._data.lazy_image import LazyImage
from .._data.thumbnails import thumbnail_of
from .._model.given_photos import short_digest

_MOST_REMEMBERED = 2000


class Pictures:
    """Thumbnails of the photos that this server was taught, which stay in memory, and of those under a folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._taught: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def remember(self, image: LazyImage) -> bool:
        """Keep an image's thumbnail, and return whether it could be read."""
        if jpeg := thumbnail_of(image):
            self._taught[short_digest(image)] = jpeg
        if len(self._taught) > _MOST_REMEMBERED:
            del self._taught[next(iter(self._taught))]
        return jpeg is not None

    def find(self, digest: str) -> bytes | None:
        if jpeg := self._taught.get(digest):
            return jpeg
        with self._lock:  # The folder is read once, and one photo is decoded at a time.
            return thumbnail_of(self._files[digest]) if digest in self._files else None

    @functools.cached_property
    def _files(self) -> dict[str, LazyImage]:
        images = [LazyImage(file, file.name) for file in find_images(self._folder)] if self._folder else []
        return {short_digest(image): image for image in images}
