"""What a data set plugin gives the engine."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from torch import Tensor

from .._images.picture import Picture


@attrs.frozen(kw_only=True)
class Benchmark:
    """A data set's standard protocol, which `--protocol` lends to other data.

    Attributes:
        base: the number of base classes.
        ways: the classes in each later session.
        sessions: the number of later sessions.
        shots: the training images of a novel class.
        transform: fields of `Preprocessing` that replace the weights' own.
        small_images: the transform is meant for convolutional networks, so those with patches keep their own.
        contained_in: pretraining data that includes these classes, such as "ImageNet".
    """

    base: int
    ways: int
    sessions: int
    shots: int = 5
    transform: Mapping[str, Any] = attrs.field(factory=dict)
    small_images: bool = False
    contained_in: str = ""


@attrs.frozen(eq=False)
class Item:
    """One labelled image or feature vector.

    Attributes:
        name: its line in an index list.
        label: its place in `Data.classes`.
        image: a file, or bytes `[H, W]` or `[H, W, 3]`. None where the data is features.
        test: whether it is for testing.
    """

    name: str
    label: int
    image: Path | np.ndarray | Picture | None
    test: bool = False


@attrs.frozen(eq=False)
class Data:
    """A data set. A novel class's fixed shots are its first training items.

    Attributes:
        classes: the names, in session order.
        items: if none is for testing, a fifth of each class is held out by the seed.
        features: `[items, D]`, in place of images.
        by_file_name: index lists name an item by the last part of its name alone.
        notes: what results should say about the data.
    """

    classes: Sequence[str]
    items: Sequence[Item]
    features: Tensor | None = attrs.field(default=None, kw_only=True)
    by_file_name: bool = attrs.field(default=False, kw_only=True)
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)


def pictures_of(items: Sequence[Item]) -> list[Picture]:
    return [
        item.image
        if isinstance(item.image, Picture)
        else Picture(item.image, str(item.image) if isinstance(item.image, Path) else item.name)
        for item in items
        if item.image is not None
    ]
