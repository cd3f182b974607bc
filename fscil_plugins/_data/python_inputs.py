"""Reads images and features in the forms in which Python programs hold them."""

import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .._common.errors import FscilError, listing
from .features_file import OTHER_FORMATS, checked_features, read_features
from .image_files import find_images
from .items import Data, Item
from .labelled_files import read_labelled_files
from .lazy_image import LazyImage
from .names import in_class_order, normal_name
from .reading import Reading

# A torch `Dataset` is read before the backbone's size is known. This is the largest size that a backbone can have.
_LARGEST_CROP = 4096

_AS_USUAL = Reading()

# How the missing values of Python, NumPy and pandas print.
_MISSING_VALUES = ("None", "nan", "<NA>", "NaT")


def is_features(value: object) -> bool:
    """Say whether a value is features `[N, D]`, and not images."""
    return isinstance(value, Tensor | np.ndarray) and value.ndim == 2


def read_images(images: Any) -> Iterator[LazyImage]:
    """Yield the images of a path, bytes, an open file, a PIL image, a tensor, a torch `Dataset` or several of these."""
    if _is_torch_dataset(images):
        # The data set is read again whenever an image is needed, so that a large one streams.
        for row in range(len(images)):
            yield LazyImage(functools.partial(_load_from_dataset, images, row), f"item {row}")
        return
    is_single = isinstance(images, str | os.PathLike | Image.Image | LazyImage) or _is_in_memory_file(images)
    is_single = is_single or getattr(images, "ndim", None) == 3
    if not is_single and not isinstance(images, Iterable):
        raise FscilError(f"Give images, not a {type(images).__name__}.")
    for row, image in enumerate([images] if is_single else images):
        if isinstance(image, str | os.PathLike):
            yield from _images_at(image)
        else:
            yield _lazy_image(image, f"image {row}")


def read_labelled(data: Any, reading: Reading = _AS_USUAL, *, for_testing: bool = False) -> Data:
    """Read a folder, a label table, a features file, `{class: images}`, `(images, labels)` or a `Dataset`.

    Where a file or a folder has a training and a test part, only one of them is returned.
    """
    is_path = isinstance(data, str | os.PathLike)
    if is_path and (Path(data).is_dir() or Path(data).suffix.lower() not in (".safetensors", *OTHER_FORMATS)):
        return read_labelled_files(Path(data), "testing" if for_testing else "training", reading)
    reading.check_without_table(data if is_path else "this data")
    if is_path:
        return _features_at(Path(data), for_testing)
    if isinstance(data, Mapping):
        return _from_classes(data)
    if isinstance(data, tuple) and len(data) == 2:
        images, labels = data
        return _from_inputs(_features_or_images(images), list(labels))
    if _is_torch_dataset(data):
        labels = [data[row][1] for row in range(len(data))]
        return _from_inputs(list(read_images(data)), labels, getattr(data, "classes", None))
    raise FscilError(f"Give a folder, {{class: images}}, (images, labels) or a Dataset, not a {type(data).__name__}.")


def read_train_and_test(train: Any, test: Any, reading: Reading) -> Data:
    """Join two of the things that `read_labelled` takes into one data set."""
    training = read_labelled(train, reading)
    testing = read_labelled(test, reading)
    if unknown := set(testing.classes) - set(training.classes):
        raise FscilError(f"These classes have test images but no training images: {listing(sorted(unknown))}.")
    if _dimensions(training) != _dimensions(testing):
        raise FscilError("The training and the test data must both be images, or both features of one width.")
    label_of = {name: label for label, name in enumerate(training.classes)}
    test_items = [
        attrs.evolve(item, name=f"test/{item.name}", label=label_of[testing.classes[item.label]], test=True)
        for item in testing.items
    ]
    features = None
    if training.features is not None and testing.features is not None:
        features = torch.cat([training.features, testing.features])
    return Data(
        training.classes, [*training.items, *test_items], features=features, name_features=training.name_features
    )


def _dimensions(data: Data) -> int | None:
    return None if data.features is None else data.features.shape[1]


def _is_torch_dataset(value: object) -> bool:
    return isinstance(value, torch.utils.data.Dataset) and hasattr(value, "__len__")


def _is_in_memory_file(value: object) -> bool:
    return isinstance(value, bytes | bytearray | memoryview) or hasattr(value, "read")


def _features_or_images(value: Any) -> Any:
    return value if is_features(value) else list(read_images(value))


def _features_at(path: Path, for_testing: bool) -> Data:
    data = read_features(path)
    assert data.features is not None
    takes_test_rows = for_testing and any(item.test for item in data.items)
    rows = [row for row, item in enumerate(data.items) if item.test == takes_test_rows]
    labels = [data.items[row].label for row in rows]
    name_features = None if data.name_features is None else data.name_features[sorted(set(labels))]
    return attrs.evolve(_from_inputs(data.features[rows], labels, data.classes), name_features=name_features)


def _from_classes(classes: Mapping[Any, Any]) -> Data:
    inputs_by_class = {name: _features_or_images(value) for name, value in classes.items()}
    if empty := [name for name, inputs in inputs_by_class.items() if len(inputs) == 0]:
        raise FscilError(f"These classes have no images: {listing(empty)}.")
    labels = []
    for name, inputs in inputs_by_class.items():
        labels += [name] * len(inputs)
    groups = list(inputs_by_class.values())
    if not any(is_features(group) for group in groups):
        return _from_inputs([image for group in groups for image in group], labels)
    if not all(is_features(group) for group in groups):
        raise FscilError("Some classes are given as features and some as images. Give all in one form.")
    return _from_inputs(torch.cat([torch.as_tensor(group) for group in groups]), labels)


def _from_inputs(inputs: Any, labels: list[Any], class_names: Sequence[object] | None = None) -> Data:
    """Make a data set of features, or of a list of lazy images, with one label for each."""
    features = checked_features(torch.as_tensor(inputs), "The features") if is_features(inputs) else None
    if len(inputs) != len(labels) or not labels:
        raise FscilError(f"There are {len(inputs)} images and {len(labels)} labels. Give one label for each image.")
    classes, indices = _index_labels(labels, class_names)
    images = inputs if features is None else [None] * len(labels)
    items = [Item(str(row), index, images[row]) for row, index in enumerate(indices)]
    return Data(classes, items, features=features)


def _index_labels(labels: list[Any], class_names: Sequence[object] | None) -> tuple[list[str], list[int]]:
    """Return the classes in order, and each label's index among them.

    Whole numbers are ordered as numbers, and are looked up in `class_names` if there are any. Other labels are names.
    """
    labels = [label.item() if hasattr(label, "item") else label for label in labels]
    labels = [label.decode(errors="replace") if isinstance(label, bytes) else label for label in labels]
    if blank := [position for position, label in enumerate(labels) if _is_blank(label)]:
        raise FscilError(f"A class needs a name, and the labels at these positions are blank: {listing(blank)}.")
    are_numbers = all(isinstance(label, int) for label in labels)
    if not are_numbers:
        labels = [normal_name(str(label)) for label in labels]
    distinct: list[Any] = sorted(set(labels)) if are_numbers else in_class_order(labels)
    names = [class_names[label] for label in distinct] if class_names and are_numbers else distinct
    classes = [normal_name(str(name)) for name in names]
    if not all(name.strip() for name in classes):
        raise FscilError("A class needs a name.")
    index_of = {label: index for index, label in enumerate(distinct)}
    return classes, [index_of[label] for label in labels]


def _is_blank(label: object) -> bool:
    return not label.strip() if isinstance(label, str) else str(label) in _MISSING_VALUES


def _images_at(location: str | os.PathLike[str]) -> list[LazyImage]:
    path = Path(location)
    if not path.exists():
        raise FscilError(f"There is no file or folder {location}.")
    if not path.is_dir():
        return [LazyImage(path, str(location))]
    files = find_images(path)
    if not files:
        raise FscilError(f"{location} holds no images.")
    return [LazyImage(file, str(file)) for file in files]


def _load_from_dataset(dataset: Any, row: int) -> Image.Image:
    item = dataset[row]
    image = item[0] if isinstance(item, tuple | list) else item
    return _lazy_image(image, f"item {row}").load(_LARGEST_CROP)


def _lazy_image(image: object, name: str) -> LazyImage:
    if isinstance(image, LazyImage):
        return image
    if isinstance(image, str | os.PathLike):
        return LazyImage(Path(image), str(image))
    if _is_in_memory_file(image):
        file_name = getattr(image, "filename", None) or getattr(image, "name", None)
        return LazyImage(_content_of(image, name), file_name if isinstance(file_name, str) else name)
    if isinstance(image, Image.Image):
        return LazyImage(lambda: image, name)
    if isinstance(image, Tensor | np.ndarray):
        return LazyImage(_as_bytes(image, name), name)
    raise FscilError(f"{name} is a {type(image).__name__}, not a path, bytes, a file, a PIL image or a tensor.")


def _content_of(file: Any, name: str) -> bytes:
    """Read a file object from its start, since one that was just written stands at its end."""
    if not hasattr(file, "read"):
        return bytes(file)
    if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise FscilError(f"{name} is a file that is closed or open for text. Open it with 'rb'.")
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    content = file.read()
    if not isinstance(content, bytes):
        raise FscilError(f"Reading {name} gave a {type(content).__name__}. Read it yourself, and pass its bytes.")
    return content


def _as_bytes(image: Tensor | np.ndarray, name: str) -> np.ndarray:
    """Turn a tensor `[C, H, W]` or an array `[H, W, C]` into bytes `[H, W]` or `[H, W, C]`."""
    array = _channels_last(image) if isinstance(image, Tensor) else image
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise FscilError(f"{name} must be a tensor [channels, height, width] or an array [height, width, channels].")
    if array.dtype != np.uint8:
        if not (array.min() >= 0 and array.max() <= 1):
            raise FscilError(f"{name} must hold bytes, or numbers from 0 to 1. Don't normalise it: the backbone does.")
        array = (array * 255).round().astype(np.uint8)
    if array.shape[2] == 1:
        array = array[..., 0]
    return np.ascontiguousarray(array)


def _channels_last(image: Tensor) -> np.ndarray:
    image = image.detach().cpu()
    if image.ndim == 3:
        image = image.movedim(0, -1)
    if image.is_floating_point():
        image = image.float()  # NumPy has no bfloat16.
    return image.numpy()
