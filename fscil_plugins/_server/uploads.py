"""The limits on uploads. Each is checked before any image is decoded."""

from collections.abc import Sequence

from fastapi import HTTPException, UploadFile

from .._data.decoding import TooManyPixelsError, opened
from .._data.lazy_image import LazyImage

MAX_REQUEST_BYTES = 64 * 2**20
MAX_IMAGES = 64
MAX_PIXELS = 65_000_000  # It admits a phone's 64 megapixels.

TOO_MANY_BYTES = "The request is past the limit of 64 MiB. Send fewer or smaller images."


async def read_uploads(uploads: Sequence[UploadFile]) -> list[LazyImage]:
    if len(uploads) > MAX_IMAGES:
        raise HTTPException(413, f"{len(uploads)} images are past the limit of {MAX_IMAGES} in one request.")
    images = []
    for position, upload in enumerate(uploads):
        name = upload.filename or f"image {position}"
        content = await upload.read()
        _check_header(content, name)
        images.append(LazyImage(content, name))
    return images


def _check_header(content: bytes, name: str) -> None:
    try:
        with opened(content, MAX_PIXELS):
            return
    except TooManyPixelsError as error:
        raise HTTPException(413, f"{name} is refused: {error}.") from error
    except Exception as error:  # Pillow raises many types.
        raise HTTPException(400, f"{name} can't be read: {error}.") from error
