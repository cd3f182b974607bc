"""Key names of checkpoints that weren't saved from timm."""

import re

import torch

from ._checkpoint import State

_DINOV2 = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def from_transformers_dinov2(state: State) -> State:
    """transformers keeps the query, key and value projections apart, and timm stacks them."""
    pattern = "|".join(map(re.escape, _DINOV2))
    renamed = {re.sub(pattern, lambda match: _DINOV2[match[0]], key): value for key, value in state.items()}
    for key in [key for key in renamed if ".query." in key]:
        projections = [renamed.pop(key.replace("query", name)) for name in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(projections)
    return renamed


def from_microsoft_swin(state: State) -> State:
    """Microsoft downsamples at the end of a stage, and timm at the start of the next."""
    return {
        re.sub(r"layers\.(\d+)\.downsample", lambda match: f"layers.{int(match[1]) + 1}.downsample", key): value
        for key, value in state.items()
        if not key.endswith(("attn_mask", "relative_position_index"))
    }
