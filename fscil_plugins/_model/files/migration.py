"""Brings a model file of format 1 into today's form, where it is read."""

import ast
import contextlib
import json
from collections.abc import Mapping

import torch
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.options import Option
from ..._common.tensors import CHECKSUM_KEY, checksum
from ..calibrating.familiarity import COSINE_ALONE
from ..edits.learned_photos import LearnedPhotos

FIRST_FORMAT = "1"


def from_first_format(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str]
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Add what the format lacks, but for the probes: those need the networks, and are taken once these are built."""
    description = json.loads(metadata["model"])
    for member in description["members"]:
        member |= {"contents": {}, "has_printed_options": True}
    aliases = [member["alias"] for member in description["members"] if member["kind"] == "backbone"]
    for alias, backbone in zip(aliases, description["backbones"], strict=True):
        backbone |= {"revision": "", "frozen_seed": [description["seed"], alias]}

    new_tensors = {**tensors, "photos": LearnedPhotos().pairs}
    if "calibration.temperature" in tensors:
        new_tensors["calibration.weights"] = torch.tensor(COSINE_ALONE, device="cpu")
        new_tensors["calibration.information"] = torch.tensor(0.0, device="cpu")
    new_metadata = {**metadata, "model": json.dumps(description)}
    return new_tensors, {CHECKSUM_KEY: checksum(new_tensors, new_metadata), **new_metadata}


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
