"""How the keys of the makers' checkpoints are renamed to timm's."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import torch

from .._saved_weights import StateDict

# The names that transformers gives the parts of a ViT or a DINOv2, with timm's. A longer name comes before its start.
_TRANSFORMERS_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "layernorm": "norm",
}


@attrs.frozen
class CheckpointLayout:
    """How a maker's checkpoints differ from timm's.

    Attributes:
        convert: a function that renames their keys to timm's.
        filter_arguments: arguments for the filter through which timm passes a checkpoint of the network's family.
    """

    convert: Callable[[StateDict], StateDict] = dict
    filter_arguments: Mapping[str, Any] = attrs.field(factory=dict)


def _from_transformers(state: StateDict) -> StateDict:
    """Rename the keys, and stack the query, key and value projections, which transformers keeps apart."""
    pattern = "|".join(re.escape(name) for name in _TRANSFORMERS_NAMES)
    renamed = {}
    for key, value in state.items():
        timm_key = re.sub(pattern, lambda match: _TRANSFORMERS_NAMES[match[0]], key)
        renamed[timm_key] = value

    query_keys = [key for key in renamed if ".query." in key]
    for key in query_keys:
        projections = [renamed.pop(key.replace("query", name)) for name in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(projections)
    return renamed


def _from_dinov2(state: StateDict) -> StateDict:
    """DINOv2's training code groups the blocks into chunks, and writes the chunk's number before the block's."""
    return _from_transformers({re.sub(r"^blocks\.\d+(\.\d+\.)", r"blocks\1", key): one for key, one in state.items()})


def _from_microsoft_swin(state: StateDict) -> StateDict:
    """Move each downsampling layer from the end of its stage to the start of the next, where timm has it."""

    def in_next_stage(match: re.Match[str]) -> str:
        return f"layers.{int(match[1]) + 1}.downsample"

    renamed = {}
    for key, value in state.items():
        if key.endswith(("attn_mask", "relative_position_index")):  # timm computes these buffers itself.
            continue
        renamed[re.sub(r"layers\.(\d+)\.downsample", in_next_stage, key)] = value
    return renamed


TIMM = CheckpointLayout()
DINOV2_SMALL = CheckpointLayout(convert=_from_dinov2)
# DINOv2's makers resample the position embeddings without antialiasing. The small network keeps timm's way, which moves
# its features little, because saved models depend on it.
DINOV2 = attrs.evolve(DINOV2_SMALL, filter_arguments={"antialias": False})
TRANSFORMERS_VIT = CheckpointLayout(convert=_from_transformers)
MICROSOFT_SWIN = CheckpointLayout(convert=_from_microsoft_swin)
