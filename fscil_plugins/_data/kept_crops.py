"""Keeps decoded images, so that a second pass over them needn't wait for their files."""

import weakref

import numpy as np

from .lazy_image import LazyImage
from .preprocessing import Preprocessing, centre_crop

_MOST_BYTES = 2 * 2**30


class KeptCrops:
    """Images under one test transform, as bytes. Each is kept while its image is in use, up to 2 GiB in all."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        self._crops: weakref.WeakKeyDictionary[LazyImage, np.ndarray] = weakref.WeakKeyDictionary()

    def stacked(self, images: list[LazyImage]) -> np.ndarray:
        """Return a new array `[N, S, S, 3]`."""
        return np.stack([self._crop_of(image) for image in images])

    def _crop_of(self, image: LazyImage) -> np.ndarray:
        crop = self._crops.get(image)
        if crop is None:
            # A crop is a view, which would keep the whole image alive.
            crop = centre_crop(image.load(self._preprocessing.resize), self._preprocessing).copy()
            if len(self._crops) * crop.nbytes < _MOST_BYTES:
                self._crops[image] = crop
        return crop
