"""Brings the model files of earlier releases into today's form, where it is read."""

import ast
import contextlib
import json
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.options import Option
from ..._common.tensors import add_prefix
from ..calibrating.familiarity import COSINE_ALONE, Centroids
from ..table import NO_MARK, Table

FORMATS = ("1", "2", "3")
FIRST_FORMAT = FORMATS[0]  # It has no checksum.


def upgraded(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Add what a file lacks, but for the probes: those need the networks, and are taken once these are built."""
    tensors = dict(tensors)
    if metadata["format"] == FORMATS[-1]:
        return tensors, dict(metadata)
    description = json.loads(metadata["model"])
    for member in description["members"]:
        member.setdefault("contents", {})
        member["has_printed_options"] = metadata["format"] == FIRST_FORMAT
    backbones = [member for member in description["members"] if member["kind"] == "backbone"]
    for member, saved in zip(backbones, description["backbones"], strict=True):
        saved.setdefault("revision", "")
        saved.setdefault("frozen_seed", [description["seed"], member["alias"]])
        # Up to version 0.2, this average took in the class token, and recorded the pooling as "average".
        if (member["name"], member["options"].get("pool"), saved.get("pooling")) == ("hf", "average", "average"):
            member["options"]["pool"] = "all-tokens"

    if tensors.pop("calibration.information", None) is None and "calibration.temperature" in tensors:
        tensors.setdefault("calibration.weights", torch.tensor(COSINE_ALONE, device="cpu"))
    table = _table_without_features(tensors, json.loads(metadata["classes"]), description)
    tensors |= add_prefix("table", table.as_tensors())
    tensors |= add_prefix("centroids", attrs.asdict(Centroids.of_classes(tensors["centroids"], table), recurse=False))
    is_trained = any(member["kind"] == "trainer" for member in description["members"])
    description |= {"trained_classes": table.base_classes if is_trained else 0, "basis": ""}
    was_trained_on = is_trained & (table.steps == 0) & (table.marks != NO_MARK)
    tensors["trained_marks"] = torch.from_numpy(table.marks[was_trained_on])
    heads = [one for one in description["members"] if one["kind"] == "classifier" or _is_classifying_method(one)]
    for index, head in enumerate(heads):
        if head["name"] == "ranpac":
            _factorise_gram_matrix(tensors, f"classifier{index}")
    return tensors, {**metadata, "model": json.dumps(description)}


def _table_without_features(tensors: Mapping[str, Tensor], classes: list[str], description: Mapping[str, Any]) -> Table:
    """These formats count each class's photos, and have the marks of those that version 0.2 learned."""
    marks, labels = tensors["photos"].numpy().T if "photos" in tensors else np.zeros((2, 0), np.int64)
    unmarked = np.repeat(np.arange(len(classes)), description["counts"] - np.bincount(labels, minlength=len(classes)))
    labels = np.concatenate([unmarked, labels])
    class_steps = (np.arange(len(classes)) >= description["base_classes"]).astype(np.int64)
    return Table(
        classes=tuple(classes),
        class_steps=class_steps,
        marks=np.concatenate([np.full(len(unmarked), NO_MARK), marks]),
        files=np.full(len(labels), "", object),
        labels=labels,
        steps=class_steps[labels],
    )


def _is_classifying_method(member: Mapping[str, Any]) -> bool:
    return member["kind"] == "trainer" and member["options"].get("classify") is True


def _factorise_gram_matrix(tensors: dict[str, Tensor], head: str) -> None:
    """Up to version 0.2, `ranpac` kept the lower triangle of its Gram matrix, where it now keeps a factor."""
    if (system := tensors.pop(f"{head}.gram", None)) is not None:
        system.diagonal().add_(tensors[f"{head}.ridge"])
        factor, failure = torch.linalg.cholesky_ex(system)
        if failure:
            raise ValueError("its Gram matrix has no factor")
        tensors[f"{head}.factor"] = factor.T


def parse_printed(stored: object, declared: Option) -> object:
    """Format 1 has dicts, sets and Enums as Python prints them, such as "{'a': 1}" and "Pooling.MAX"."""
    try:
        return declared.parse(stored)
    except FscilError:
        if not isinstance(stored, str):
            raise
    with contextlib.suppress(ValueError, SyntaxError):
        return declared.parse(ast.literal_eval(stored))
    return declared.parse(stored.rpartition(".")[2])
