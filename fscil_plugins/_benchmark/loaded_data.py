"""Refuses what a data set plugin has loaded, where a run on it would fail obscurely or give wrong figures."""

import collections
import numbers
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from .._common.errors import FscilError, listing
from .._data.features_file import checked_features, checked_name_features
from .._data.items import Data, Item
from .._data.lazy_image import LazyImage

_CHANNELS = ((), (3,), (4,))


def check_loaded(data: object) -> None:
    if not isinstance(data, Data) or not all(isinstance(item, Item) for item in data.items):
        raise FscilError("load must return a fscil_plugins.Data with a list of Items.")
    _check_names("classes", data.classes)
    _check_names("class ids", data.class_ids)
    if len(data.class_ids) not in (0, len(data.classes)):
        raise FscilError(f"There are {len(data.class_ids)} class ids for {len(data.classes)} classes.")
    _check_names("items", (item.name for item in data.items))
    for item in data.items:
        if not isinstance(item.label, numbers.Integral) or not 0 <= item.label < len(data.classes):
            raise FscilError(
                f"The label of '{item.name}' is {item.label!r}, and no index into the {len(data.classes)} classes."
            )
        if data.features is None:
            _check_image(item)
    if data.features is not None:
        if not isinstance(data.features, Tensor) or data.features.shape[:1] != (len(data.items),):
            raise FscilError(f"The features must be a tensor with a row for each of the {len(data.items)} items.")
        checked_features(data.features, "features")
    if data.name_features is not None:
        checked_name_features(data.name_features, len(data.classes), data.features, "name_features")


def _check_image(item: Item) -> None:
    image = item.image
    if not isinstance(image, Path | np.ndarray | LazyImage):
        raise FscilError(f"The image of '{item.name}' must be a Path or an array of bytes, not {image!r:.80}.")
    if isinstance(image, np.ndarray) and (
        image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in _CHANNELS
    ):
        raise FscilError(
            f"The image of '{item.name}' must be uint8 of the shape [H, W] or [H, W, 3], not {image.dtype} of the "
            f"shape {list(image.shape)}."
        )


def _check_names(noun: str, names: Iterable[object]) -> None:
    counts = collections.Counter(names)
    if others := [name for name in counts if not isinstance(name, str)]:
        raise FscilError(f"The names of {noun} must be text, not {others[0]!r}.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise FscilError(f"Several {noun} have the same name: {listing(repeated, at_most=5)}.")
