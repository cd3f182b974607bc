"""Brings the model files of earlier releases into today's form, where it is read."""

import ast
import contextlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.options import Option
from ..calibrating.familiarity import COSINE_ALONE
from ..edits.learned_photos import LearnedPhotos

FIRST_FORMAT = "1"  # It has no checksum.


def upgraded(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Add what a file lacks, but for the probes: those need the networks, and are taken once these are built."""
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

    absent = {"photos": LearnedPhotos().pairs}
    if "calibration.temperature" in tensors:
        absent["calibration.weights"] = torch.tensor(COSINE_ALONE, device="cpu")
        absent["calibration.information"] = torch.tensor(0.0, device="cpu")
    tensors = {**absent, **tensors}
    heads = [one for one in description["members"] if one["kind"] == "classifier" or _is_classifying_method(one)]
    for index, head in enumerate(heads):
        if head["name"] == "ranpac":
            _factorise_gram_matrix(tensors, f"classifier{index}")
    return tensors, {**metadata, "model": json.dumps(description)}


def _is_classifying_method(member: Mapping[str, Any]) -> bool:
    return member["kind"] == "trainer" and member["options"].get("classify") is True


def _factorise_gram_matrix(tensors: dict[str, Tensor], head: str) -> None:
    """Up to version 0.2, `ranpac` kept the lower triangle of its Gram matrix, where it now keeps a factor."""
    # A grown model has the head's base state too. What hasn't changed since then is only marked as the same.
    for state in (head, f"growth.base.{head}"):
        if (system := tensors.pop(f"{state}.gram", None)) is not None:
            system.diagonal().add_(tensors.get(f"{state}.ridge", tensors[f"{head}.ridge"]))
            tensors[f"{state}.factor"] = torch.linalg.cholesky_ex(system).L.T
    if (mark := tensors.pop(f"growth.same.{head}.gram", None)) is not None:
        tensors[f"growth.same.{head}.factor"] = mark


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
