"""Reads uploaded photos. The limits are checked before any image is decoded."""

from collections.abc import Sequence

import attrs
from fastapi import HTTPException, UploadFile

from .._data.decoding import TooManyPixelsError, opened
from .._data.lazy_image import LazyImage

MAX_REQUEST_BYTES = 256 * 2**20
MAX_IMAGES = 64
MAX_PIXELS = 65_000_000  # It admits a phone's 64 megapixels.

TOO_MANY_BYTES = "The request is past the limit of 256 MiB. Send fewer or smaller images."


@attrs.frozen
class Uploads:
    """The files of one request.

    Attributes:
        images: all of them, in their order.
        refusals: by position, why a file can't be used.
    """

    images: list[LazyImage]
    refusals: dict[int, HTTPException]

    @classmethod
    def read(cls, files: Sequence[UploadFile]) -> "Uploads":
        """Call this when the request's turn has come. Until then, its large files wait on disk."""
        if len(files) > MAX_IMAGES:
            raise HTTPException(413, f"{len(files)} images are past the limit of {MAX_IMAGES} in one request.")
        uploads = cls([], {})
        for position, file in enumerate(files):
            content = file.file.read()
            uploads.images.append(LazyImage(content, file.filename or f"image {position}"))
            try:
                with opened(content, MAX_PIXELS):
                    pass
            except TooManyPixelsError as error:
                uploads.refusals[position] = HTTPException(413, f"{uploads.images[-1].name} is refused: {error}.")
            except Exception:  # Pillow raises many types.
                uploads.refuse_as_damaged(position)
        return uploads

    def refuse_as_damaged(self, position: int) -> None:
        name = self.images[position].name
        self.refusals[position] = HTTPException(400, f"{name} can't be read. It is damaged, or it is no photo.")

    def usable(self) -> dict[int, LazyImage]:
        """Return the other files by their positions. If there are none, the request is refused."""
        if len(self.refusals) == len(self.images):
            refusals = [self.refusals[position] for position in sorted(self.refusals)]
            raise HTTPException(refusals[0].status_code, " ".join(refusal.detail for refusal in refusals))
        return {position: image for position, image in enumerate(self.images) if position not in self.refusals}
