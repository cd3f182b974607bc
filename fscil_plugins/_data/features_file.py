"""Reads a features file, which holds a data set as labelled feature vectors."""

import json
from pathlib import Path

import torch
from torch import Tensor

from .._common.errors import ErrorWithExample, FscilError, listing
from .._common.tensors import load_tensors
from .items import Data, Item

_TENSOR_NAMES = ("train.features", "train.labels", "test.features", "test.labels")

# The formats in which people keep features, and the expression that reads each into a dictionary of arrays.
OTHER_FORMATS = {
    ".npz": "numpy.load({path!r})",
    ".npy": "{{'train_features': numpy.load({path!r})}}  # Add the other three arrays.",
    ".pt": "torch.load({path!r})",
    ".pth": "torch.load({path!r})",
}


def checked_features(features: Tensor, name: str) -> Tensor:
    """Return features `[N, D]` in float32, or say what is wrong with them. `name` stands for them in messages."""
    if features.ndim != 2 or 0 in features.shape:
        raise FscilError(f"{name} must have the shape [items, dimensions], not {list(features.shape)}.")
    features = features.detach().float()
    is_finite = features.isfinite().all(dim=1)
    if not is_finite.all():
        bad_rows = torch.nonzero(~is_finite).flatten().tolist()
        raise FscilError(f"{name} has NaN or infinite values in the rows {listing(bad_rows)}.")
    return features


def read_features(path: Path) -> Data:
    """Return the file's training items, followed by its test items. Labels that no item has are skipped."""
    if path.suffix.lower() in OTHER_FORMATS and path.is_file():
        raise _error_with_conversion(path)
    tensors, metadata = load_tensors(path)
    if missing := [name for name in _TENSOR_NAMES if name not in tensors]:
        raise FscilError(f"{path} is not a features file: it lacks {listing(missing)}.")
    train = checked_features(tensors["train.features"], f"train.features in {path}")
    test = checked_features(tensors["test.features"], f"test.features in {path}")
    if train.shape[1] != test.shape[1]:
        raise FscilError(f"{path} has {train.shape[1]} dimensions in train.features and {test.shape[1]} in test.")
    train_labels = _checked_labels(tensors["train.labels"], len(train), f"train.labels in {path}")
    test_labels = _checked_labels(tensors["test.labels"], len(test), f"test.labels in {path}")

    used_labels = sorted({*train_labels, *test_labels})
    index_of = {label: index for index, label in enumerate(used_labels)}
    items = [Item(str(row), index_of[label], None) for row, label in enumerate(train_labels)]
    items += [Item(f"test/{row}", index_of[label], None, test=True) for row, label in enumerate(test_labels)]
    return Data(_class_names(metadata, used_labels, path), items, features=torch.cat([train, test]))


def _error_with_conversion(path: Path) -> FscilError:
    read = OTHER_FORMATS[path.suffix.lower()].format(path=str(path))
    target = str(path.with_suffix(".safetensors"))
    keys = {name: name.replace(".", "_") for name in _TENSOR_NAMES}
    program = [
        "import numpy, torch, safetensors.torch",
        f"arrays = {read}",
        f"keys = {keys}",
        "tensors = {name: torch.as_tensor(arrays[key]).clone().contiguous() for name, key in keys.items()}",
        f"safetensors.torch.save_file(tensors, {target!r})",
    ]
    message = f"{path} is not a safetensors file. Convert it in Python, with your own keys on the right in `keys`:"
    return ErrorWithExample(message, program)


def _checked_labels(labels: Tensor, count: int, name: str) -> list[int]:
    integers = labels.long()
    are_whole = torch.equal(labels, integers.to(labels.dtype))
    if labels.shape != (count,) or not are_whole or integers.min() < 0:
        raise FscilError(f"{name} must be {count} whole numbers from 0 up, one for each row of the features.")
    return integers.tolist()


def _class_names(metadata: dict[str, str], used_labels: list[int], path: Path) -> list[str]:
    if "classes" not in metadata:
        return [str(label) for label in used_labels]
    try:
        listed = json.loads(metadata["classes"])
    except ValueError:
        listed = None
    names = [str(name) for name in listed] if isinstance(listed, list) else []
    needed = max(used_labels) + 1
    if len(names) < needed or len(set(names)) < len(names):
        raise FscilError(f"The metadata 'classes' of {path} must be a JSON list of {needed} different names.")
    return [names[label] for label in used_labels]
