"""How the makers' checkpoints hold a backbone, and how their keys are renamed to timm's."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

StateDict = dict[str, Tensor]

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
    """A description of where a checkpoint holds the backbone's weights.

    Attributes:
        wrappers: the keys under which the weights may be nested.
        prefix: if any key starts with this prefix, only those keys are kept, and the prefix is removed.
        drop: the prefixes of keys that are not part of the backbone.
        convert: a function that renames the remaining keys to timm's.
        filter_arguments: arguments for the filter through which timm passes a checkpoint of the network's family.
    """

    wrappers: Sequence[str] = ("state_dict", "model")
    prefix: str = ""
    drop: tuple[str, ...] = ()
    convert: Callable[[StateDict], StateDict] = dict
    filter_arguments: Mapping[str, Any] = attrs.field(factory=dict)

    def extract(self, checkpoint: Mapping[str, Any]) -> StateDict:
        """Return the backbone's weights under timm's names."""
        # Data-parallel training puts "module." before every key.
        state = {key.removeprefix("module."): value for key, value in self._unwrap(checkpoint).items()}
        prefixed_keys = [key for key in state if key.startswith(self.prefix)]
        if prefixed_keys:
            state = {key.removeprefix(self.prefix): state[key] for key in prefixed_keys}
        return self.convert(without_prefixes(state, self.drop))

    def _unwrap(self, checkpoint: Mapping[str, Any]) -> Mapping[str, Any]:
        for wrapper in self.wrappers:
            if isinstance(checkpoint.get(wrapper), Mapping):
                return checkpoint[wrapper]
        return checkpoint


def without_prefixes(state: StateDict, prefixes: tuple[str, ...]) -> StateDict:
    """Return the entries whose keys start with none of the prefixes."""
    return {key: value for key, value in state.items() if not key.startswith(prefixes)}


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
DINO = CheckpointLayout(wrappers=("teacher",), prefix="backbone.")
DINOV2_SMALL = CheckpointLayout(drop=("embeddings.mask_token",), convert=_from_transformers)
# DINOv2's makers resample the position embeddings without antialiasing. The small network keeps timm's way, which moves
# its features little, because saved models depend on it.
DINOV2 = attrs.evolve(DINOV2_SMALL, filter_arguments={"antialias": False})
TRANSFORMERS_VIT = CheckpointLayout(prefix="vit.", drop=("pooler.",), convert=_from_transformers)
MOBY_DEIT = CheckpointLayout(prefix="encoder.")
MOBY_SWIN = CheckpointLayout(prefix="encoder.", convert=_from_microsoft_swin)
MOCO = CheckpointLayout(prefix="encoder_q.")
SWAV = CheckpointLayout(drop=("projection_head.", "prototypes."))
