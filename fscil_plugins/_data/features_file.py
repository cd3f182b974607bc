"""Reads and writes a features file, which holds a data set as labelled feature vectors."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from .._common.errors import ErrorWithExample, FscilError, listing
from .._common.tensors import CHECKSUM_KEY, is_damaged, load_tensors, metadata_of, save_tensors
from .index_lists import IndexLists
from .items import Benchmark, Data, Item

_TENSOR_NAMES = ("train.features", "train.labels", "test.features", "test.labels")
_NAME_FEATURES = "names.features"

# The metadata in which `fscil features` keeps what a run on the images would know beyond the features.
_ORIGIN_KEY = "fscil"
_ORIGIN_FORMAT = 1

# The formats in which people keep features, and the expression that reads each into a dictionary of arrays.
OTHER_FORMATS = {
    ".npz": "numpy.load({path!r})",
    ".npy": "{{'train_features': numpy.load({path!r})}}  # Add the other three arrays.",
    ".pt": "torch.load({path!r})",
    ".pth": "torch.load({path!r})",
}


@attrs.frozen(eq=False, kw_only=True)
class ExportedFeatures(Data):
    """The content of a file from `fscil features`, which knows enough for a run on it to equal one on the images.

    Attributes:
        parts: how many of the columns of `features` come from each backbone.
        protocol: the name of the data set whose protocol the images were under, if there was one.
        benchmark: that protocol.
        lists: the index lists that fixed shots follow, if there were any.
        trained_rows: the items that a backbone was trained on.
        made_by: the backbones and trainers, as a result records them.
    """

    parts: tuple[int, ...]
    protocol: str | None
    benchmark: Benchmark | None
    lists: IndexLists | None
    trained_rows: frozenset[int]
    made_by: Mapping[str, Any]


def write_features(path: Path, data: ExportedFeatures) -> None:
    """Write a features file. The training items of `data` must come first, as they do when it is read."""
    assert data.features is not None
    training_items = sum(not item.test for item in data.items)
    labels = torch.tensor([item.label for item in data.items])
    tensors: dict[str, Tensor] = {}
    for part, rows in (("train", slice(training_items)), ("test", slice(training_items, None))):
        tensors |= {f"{part}.features": data.features[rows], f"{part}.labels": labels[rows]}
    if data.name_features is not None:
        tensors[_NAME_FEATURES] = data.name_features
    origin = {
        "format": _ORIGIN_FORMAT,
        "class_ids": list(data.class_ids),
        "items": [item.name for item in data.items],
        "by_file_name": data.by_file_name,
        "notes": list(data.notes),
        "parts": data.parts,
        "protocol": data.protocol,
        "benchmark": attrs.asdict(attrs.evolve(data.benchmark, transform={})) if data.benchmark else None,
        "lists": {"sessions": data.lists.sessions, "test": data.lists.test} if data.lists else None,
        "trained_rows": sorted(data.trained_rows),
        "made_by": data.made_by,
        "first_novel": data.first_novel,
    }
    save_tensors(path, tensors, {"classes": json.dumps(list(data.classes)), _ORIGIN_KEY: json.dumps(origin)})


def protocol_in(path: Path) -> str | None:
    """Return the protocol that a features file names, without reading its tensors."""
    try:
        protocol: str | None = json.loads(metadata_of(path)[_ORIGIN_KEY])["protocol"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None  # It names none, or `read_features` will say what is wrong with it.
    return protocol


def _read_exported(tensors: Mapping[str, Tensor], metadata: Mapping[str, str], path: Path) -> ExportedFeatures:
    if is_damaged(tensors, metadata):
        raise FscilError(
            f"{path} has changed since `fscil features` wrote it. Write it again. If you edited it on purpose, save "
            f"it without the metadata '{_ORIGIN_KEY}'."
        )
    origin = json.loads(metadata[_ORIGIN_KEY])
    if origin["format"] != _ORIGIN_FORMAT:
        raise FscilError(
            f"{path} has the format {origin['format']}, and this fscil reads {_ORIGIN_FORMAT}. Upgrade it."
        )
    train_labels: Sequence[int] = tensors["train.labels"].tolist()
    names_and_labels = zip(origin["items"], [*train_labels, *tensors["test.labels"].tolist()], strict=True)
    return ExportedFeatures(
        json.loads(metadata["classes"]),
        [Item(name, label, None, test=row >= len(train_labels)) for row, (name, label) in enumerate(names_and_labels)],
        class_ids=origin.get("class_ids", ()),
        features=torch.cat([tensors["train.features"], tensors["test.features"]]),
        name_features=tensors.get(_NAME_FEATURES),
        by_file_name=origin["by_file_name"],
        notes=origin["notes"],
        first_novel=origin.get("first_novel", 0),
        parts=tuple(origin["parts"]),
        protocol=origin["protocol"],
        benchmark=Benchmark(**origin["benchmark"]) if origin["benchmark"] else None,
        lists=IndexLists(**origin["lists"]) if origin["lists"] else None,
        trained_rows=frozenset(origin["trained_rows"]),
        made_by=origin["made_by"],
    )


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


def checked_name_features(name_features: Tensor, classes: int, features: Tensor | None, name: str) -> Tensor:
    """Return the features of so many class names in float32, or say why they don't go with the items' features."""
    if features is None:
        raise FscilError(f"{name} can only go with features, and the items are images.")
    shape = [classes, features.shape[1]]
    if list(name_features.shape) != shape:
        raise FscilError(
            f"{name} must have the shape [classes, dimensions] = {shape}, not {list(name_features.shape)}."
        )
    return checked_features(name_features, name)


def read_features(path: Path) -> Data:
    """Return the file's training items, followed by its test items. Labels that no item has are skipped."""
    if path.suffix.lower() in OTHER_FORMATS and path.is_file():
        raise _error_with_conversion(path)
    tensors, metadata = load_tensors(path)
    if missing := [name for name in _TENSOR_NAMES if name not in tensors]:
        raise FscilError(f"{path} is not a features file: it lacks {listing(missing)}.")
    if _ORIGIN_KEY in metadata and CHECKSUM_KEY in metadata:
        return _read_exported(tensors, metadata, path)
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
    name_features = tensors.get(_NAME_FEATURES)
    if name_features is not None:
        rows = max(used_labels[-1] + 1, len(torch.atleast_1d(name_features)))
        name_features = checked_name_features(name_features, rows, train, f"{_NAME_FEATURES} in {path}")[used_labels]
    classes = _class_names(metadata, used_labels, path)
    return Data(classes, items, features=torch.cat([train, test]), name_features=name_features)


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
    except (ValueError, RecursionError):
        listed = None
    names = [str(name) for name in listed] if isinstance(listed, list) else []
    needed = max(used_labels) + 1
    if len(names) < needed or len(set(names)) < len(names):
        raise FscilError(f"The metadata 'classes' of {path} must be a JSON list of {needed} different names.")
    return [names[label] for label in used_labels]
