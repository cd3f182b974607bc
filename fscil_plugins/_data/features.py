"""Features files."""

import json
from pathlib import Path

import torch
from torch import Tensor

from .._errors import FscilError, listing
from .._tensors import load_tensors
from .table import Data, Item

_KEYS = ("train.features", "train.labels", "test.features", "test.labels")


def check_features(features: Tensor, what: str) -> Tensor:
    if features.ndim != 2 or 0 in features.shape:
        raise FscilError(f"{what} must have the shape [items, dimensions], not {list(features.shape)}.")
    features = features.detach().float()
    if len(bad := (~features.isfinite().all(1)).nonzero().flatten()):
        raise FscilError(f"{what} has NaN or infinite values in the rows {listing(bad.tolist())}.")
    return features


def _labels(labels: Tensor, count: int, what: str) -> list[int]:
    if labels.shape != (count,) or not torch.equal(labels, labels.long().to(labels.dtype)) or labels.long().min() < 0:
        raise FscilError(f"{what} must be {count} whole numbers from 0 up, one for each row of the features.")
    return labels.long().tolist()


def _class_names(metadata: dict[str, str], used: list[int], path: Path) -> list[str]:
    if "classes" not in metadata:
        return [str(label) for label in used]
    try:
        names = json.loads(metadata["classes"])
    except ValueError:
        names = None
    if not isinstance(names, list) or len(names) <= used[-1] or len(set(map(str, names))) < len(names):
        raise FscilError(f"The metadata 'classes' of {path} must be a JSON list of {used[-1] + 1} different names.")
    return [str(names[label]) for label in used]


def read_features(path: Path) -> Data:
    tensors, metadata = load_tensors(path)
    if missing := [key for key in _KEYS if key not in tensors]:
        raise FscilError(f"{path} is no features file: it lacks {listing(missing)}.")
    train, test = (check_features(tensors[key], f"{key} in {path}") for key in _KEYS[::2])
    if train.shape[1] != test.shape[1]:
        raise FscilError(f"{path} has {train.shape[1]} dimensions in train.features and {test.shape[1]} in test.")
    train_labels = _labels(tensors["train.labels"], len(train), f"train.labels in {path}")
    test_labels = _labels(tensors["test.labels"], len(test), f"test.labels in {path}")
    used = sorted({*train_labels, *test_labels})
    place = {label: index for index, label in enumerate(used)}
    items = [Item(str(row), place[label], None) for row, label in enumerate(train_labels)]
    items += [Item(f"test/{row}", place[label], None, test=True) for row, label in enumerate(test_labels)]
    return Data(_class_names(metadata, used, path), items, features=torch.cat([train, test]))
