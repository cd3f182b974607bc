"""Small pictures of photos, for pages."""

import io

from .lazy_image import DamagedImagesError, LazyImage

_SIDE = 192


def thumbnail_of(image: LazyImage, side: int = _SIDE) -> bytes | None:
    """Return a small JPEG, or None if the image can't be read."""
    try:
        picture = image.load(side)
    except DamagedImagesError:
        return None
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return file.getvalue()
