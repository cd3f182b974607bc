"""A data set as a table of labelled items, which is what a data set plugin gives the engine."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from loguru import logger
from torch import Tensor

from .._common.digests import digest_of
from .._common.errors import FscilError, listing
from .._common.streams import chunks, map_in_threads
from .lazy_image import LazyImage

# What the engine takes: images, or features `[N, D]` that need no backbone.
Inputs = Sequence[LazyImage] | Tensor

_IMAGES_PER_THREAD = 64
_HEX_DIGITS_OF_A_MARK = 15  # 60 bits fit in a tensor of integers.


@attrs.frozen(kw_only=True)
class Benchmark:
    """A data set's standard protocol. `--protocol` applies it to other data.

    Attributes:
        base: the number of base classes.
        ways: the number of classes in each later session.
        sessions: the number of later sessions.
        shots: the number of training images per novel class.
        transform: fields of `Preprocessing` that override the weights' own.
        small_images: whether the transform is meant for convolutional networks only. Networks that cut an image into
            patches then keep their own.
        contained_in: pretraining data that includes these classes, such as "ImageNet".
        only_shrinks: whether the transform's size is there only to save time. A network that is made for smaller images
            then keeps its own size.
    """

    base: int
    ways: int
    sessions: int
    shots: int = 5
    transform: Mapping[str, Any] = attrs.field(factory=dict)
    small_images: bool = False
    contained_in: str = ""
    only_shrinks: bool = False


@attrs.frozen(eq=False)
class Item:
    """One labelled image or feature vector.

    Attributes:
        name: what an index list calls the item.
        label: the index of its class in `Data.classes`.
        image: a file, or bytes `[H, W]` or `[H, W, 3]`. It is None where the data consists of features.
        test: whether the item is for testing.
    """

    name: str
    label: int
    image: Path | np.ndarray | LazyImage | None
    test: bool = False


@attrs.frozen(eq=False)
class Data:
    """A data set. The fixed shots of a novel class are its first training items.

    Attributes:
        classes: the class names, in session order.
        items: the labelled items. If none is for testing, the seed holds out a fifth of each class.
        class_ids: what the data's own files call the classes, such as WordNet ids. By default these are their names.
            Lists of classes may have either, and exported weights have the ids.
        features: `[items, D]`, in place of images.
        name_features: `[classes, D]`, the features of the class names, which can be compared with `features`. They are
            zero in the columns of a backbone that has no text side.
        by_file_name: whether index lists name an item by the last part of its name alone.
        notes: what results should say about the data.
        first_novel: in data that joins two data sets, the label of the second one's first class. No base class is from
            that one, and no novel class from the first. It is 0 for one data set.
    """

    classes: Sequence[str]
    items: Sequence[Item]
    class_ids: Sequence[str] = attrs.field(default=(), kw_only=True)
    features: Tensor | None = attrs.field(default=None, kw_only=True)
    name_features: Tensor | None = attrs.field(default=None, kw_only=True)
    by_file_name: bool = attrs.field(default=False, kw_only=True)
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)
    first_novel: int = attrs.field(default=0, kw_only=True)

    @functools.cached_property
    def _images(self) -> list[LazyImage]:
        """The items' images. They are kept, since each remembers its digest."""
        return [_lazy_image(item.image, item.name) for item in self.items if item.image is not None]


def _lazy_image(image: Path | np.ndarray | LazyImage, item_name: str) -> LazyImage:
    if isinstance(image, LazyImage):
        return image
    if isinstance(image, Path):
        return LazyImage(image, str(image))
    return LazyImage(image, item_name)


def ids_of(data: Data, names: Iterable[str] | None = None) -> list[str]:
    """Return the ids of the classes of these names, or of all."""
    id_of = dict(zip(data.classes, data.class_ids or data.classes, strict=True))
    return [id_of[name] for name in (data.classes if names is None else names)]


def sources_of(data: Data) -> list[range]:
    """Return the labels of each data set that the data is made of."""
    if data.first_novel:
        return [range(data.first_novel), range(data.first_novel, len(data.classes))]
    return [range(len(data.classes))]


def labels_without_test_part(data: Data) -> set[int]:
    """Return the labels of a data set that marks no item for testing, so that the seed must choose some."""
    tested = {item.label for item in data.items if item.test}
    return {label for labels in sources_of(data) if tested.isdisjoint(labels) for label in labels}


def images_of(data: Data, rows: Iterable[int] | None = None) -> list[LazyImage]:
    """Return the images of some rows of `data.items`, or of all."""
    return data._images if rows is None else [data._images[row] for row in rows]


def inputs_of(data: Data, rows: Sequence[int] | None = None) -> Inputs:
    """Return the images or the features of some rows of `data.items`, or of all."""
    if data.features is None:
        return images_of(data, rows)
    if rows is None:
        return data.features
    return data.features[torch.tensor(rows, dtype=torch.long, device=data.features.device)]


def content_digest(data: Data, rows: Sequence[int]) -> str:
    """Return a digest of some items: their content, their classes, and whether they are for testing."""
    labels = [(data.items[row].label, data.items[row].test) for row in rows]
    inputs = inputs_of(data, rows)
    if isinstance(inputs, Tensor):
        contents = [hashlib.sha256(inputs.cpu().numpy().tobytes()).hexdigest()]
    else:
        contents = [image.digest for image in inputs]
    if data.name_features is not None:
        contents.append(hashlib.sha256(data.name_features.cpu().numpy().tobytes()).hexdigest())
    return digest_of(contents, labels, ids_of(data))


def marks_of(data: Data, rows: Sequence[int] | None = None) -> list[int]:
    """Return for some rows, or for all, a number that stands for the item's content."""
    return marks_of_inputs(inputs_of(data, rows))


def marks_of_inputs(inputs: Inputs) -> list[int]:
    if isinstance(inputs, Tensor):
        digests = [hashlib.sha256(row.tobytes()).hexdigest() for row in inputs.detach().float().cpu().numpy()]
    else:
        digests = [image.digest for image in inputs]
    return [int(digest[:_HEX_DIGITS_OF_A_MARK], 16) for digest in digests]


def check_files_exist(items: Iterable[Item]) -> None:
    absent = [item.image for item in items if isinstance(item.image, Path) and not item.image.exists()]
    if absent:
        raise FscilError(f"{len(absent)} image files are missing: {listing(absent, at_most=5)}. Restore them.")


def without_damaged(data: Data) -> Data:
    """Return the data without the images that can't be read, and with a note that counts them."""
    problem_by_row: list[str | None] = []
    for found in map_in_threads(_problem_of_each, chunks(images_of(data), _IMAGES_PER_THREAD)):
        problem_by_row += found
    problems = [problem for problem in problem_by_row if problem]
    if not problems:
        return data
    note = f"Skipped {len(problems)} damaged images: {listing(problems)}."
    logger.warning("{}", note)
    readable = [item for item, problem in zip(data.items, problem_by_row, strict=True) if not problem]
    return attrs.evolve(data, items=readable, notes=[*data.notes, note])


def _problem_of_each(images: list[LazyImage]) -> list[str | None]:
    return [image.problem() for image in images]
