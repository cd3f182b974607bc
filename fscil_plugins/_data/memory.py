"""Images and features as Python programs hold them."""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .._errors import FscilError, listing
from .._images.picture import Picture
from .features import check_features, read_features
from .folder import clean_name, find_images, read_folder
from .table import Data, Item


def _pixels(array: Tensor | np.ndarray, name: str) -> np.ndarray:
    """Bytes `[H, W]` or `[H, W, C]`, from a tensor `[C, H, W]` or an array `[H, W, C]`."""
    if isinstance(array, Tensor):
        tensor = array.detach().cpu().movedim(0, -1) if array.ndim == 3 else array.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise FscilError(f"{name} must be a tensor [channels, height, width] or an array [height, width, channels].")
    if array.dtype != np.uint8:
        if not (array.min() >= 0 and array.max() <= 1):
            raise FscilError(f"{name} must hold bytes, or numbers from 0 to 1. Don't normalise it: the backbone does.")
        array = (array * 255).round().astype(np.uint8)
    return np.ascontiguousarray(array[..., 0] if array.shape[2] == 1 else array)


def as_picture(image: object, name: str) -> Picture:
    if isinstance(image, str | os.PathLike):
        return Picture(Path(image), str(image))
    if isinstance(image, Image.Image):
        return Picture(lambda: image, name)
    if isinstance(image, Tensor | np.ndarray):
        return Picture(_pixels(image, name), name)
    raise FscilError(f"{name} is a {type(image).__name__}, not a path, a PIL image or a tensor.")


def _fetch(dataset: Any, row: int) -> Image.Image:
    item = dataset[row]
    return as_picture(item[0] if isinstance(item, tuple | list) else item, f"item {row}").load(4096)


def _dataset_picture(dataset: Any, row: int) -> Picture:
    """Read from the data set each time, so that a large one streams."""
    return Picture(functools.partial(_fetch, dataset, row), f"item {row}")


def is_features(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim == 2


def unlabelled(images: Any) -> Iterator[Picture]:
    """The pictures in a file, a folder, a PIL image, a tensor, a torch `Dataset` or a collection of these."""
    if isinstance(images, torch.utils.data.Dataset) and hasattr(images, "__len__"):
        yield from (_dataset_picture(images, row) for row in range(len(images)))
        return
    alone = isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", None) == 3
    for row, image in enumerate([images] if alone else images):
        if not isinstance(image, str | os.PathLike):
            yield as_picture(image, f"image {row}")
        elif not Path(image).exists():
            raise FscilError(f"There is no file or folder {image}.")
        elif not Path(image).is_dir():
            yield as_picture(image, "")
        elif files := find_images(Path(image)):
            yield from (Picture(file, str(file)) for file in files)
        else:
            raise FscilError(f"{image} holds no images.")


def _table(images: Any, labels: list[Any], names: Any = None) -> Data:
    labels = [label.item() if hasattr(label, "item") else label for label in labels]
    features = check_features(torch.as_tensor(images), "The features") if is_features(images) else None
    if len(images) != len(labels) or not labels:
        raise FscilError(f"There are {len(images)} images and {len(labels)} labels. Give one label for each image.")
    numbered = all(isinstance(label, int) for label in labels)
    keys = labels if numbered else [clean_name(str(label)) for label in labels]
    place = {key: index for index, key in enumerate(sorted(set(keys)))}
    classes = [clean_name(str(names[key] if names and numbered else key)) for key in place]
    if not all(name.strip() for name in classes):
        raise FscilError("A class needs a name.")
    items = [Item(str(row), place[key], None if features is not None else images[row]) for row, key in enumerate(keys)]
    return Data(classes, items, features=features)


def labelled(data: Any) -> Data:
    """Training data from a folder, a features file, `{class: images}`, `(images, labels)` or a torch `Dataset`."""
    if isinstance(data, str | os.PathLike):
        if Path(data).suffix != ".safetensors":
            return read_folder(Path(data), with_test=False)
        whole = read_features(Path(data))
        items = [item for item in whole.items if not item.test]
        assert whole.features is not None
        return _table(whole.features[: len(items)], [item.label for item in items], whole.classes)
    if isinstance(data, Mapping):
        groups = {name: value if is_features(value) else list(unlabelled(value)) for name, value in data.items()}
        if empty := [name for name, group in groups.items() if not len(group)]:
            raise FscilError(f"These classes have no images: {listing(empty)}.")
        labels = [name for name, group in groups.items() for _ in range(len(group))]
        if groups and all(map(is_features, groups.values())):
            return _table(torch.cat([torch.as_tensor(group) for group in groups.values()]), labels)
        if any(map(is_features, groups.values())):
            raise FscilError("Some classes are given as features and some as images. Give all in one form.")
        return _table([picture for group in groups.values() for picture in group], labels)
    if isinstance(data, tuple) and len(data) == 2:
        return _table(data[0] if is_features(data[0]) else list(unlabelled(data[0])), list(data[1]))
    if isinstance(data, torch.utils.data.Dataset) and hasattr(data, "__len__"):
        labels = [data[row][1] for row in range(len(data))]
        return _table(list(unlabelled(data)), labels, getattr(data, "classes", None))
    raise FscilError(f"Give a folder, {{class: images}}, (images, labels) or a Dataset, not a {type(data).__name__}.")


def train_and_test(train: Any, test: Any) -> Data:
    first, second = labelled(train), labelled(test)
    if unknown := set(second.classes) - set(first.classes):
        raise FscilError(f"These classes have test images but no training images: {listing(sorted(unknown))}.")
    widths = [None if data.features is None else data.features.shape[1] for data in (first, second)]
    if widths[0] != widths[1]:
        raise FscilError("The training and the test data must both be images, or both features of one width.")
    labels = [list(first.classes).index(name) for name in second.classes]
    tests = [attrs.evolve(i, name=f"test/{i.name}", label=labels[i.label], test=True) for i in second.items]
    features = [data.features for data in (first, second) if data.features is not None]
    return Data(first.classes, [*first.items, *tests], features=torch.cat(features) if features else None)
