"""BiDist's two small MLPs: the gate between its branches, and the weighting of its teachers.

Their layers are dicts of tensors, which a learned field can hold.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .._random import linear_weights

_HIDDEN_WIDTH = 64
_BRANCHES = 2


def new_gate(classes: int, generator: torch.Generator) -> dict[str, Tensor]:
    return _new_mlp(_BRANCHES * classes, _BRANCHES, generator)


def apply_gate(gate: dict[str, Tensor], base_logits: Tensor, novel_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mixture of the two branches' logits, and the gate's own logits `[N, 2]` for choosing between them.

    No gradient reaches the branches.
    """
    base_logits = base_logits.detach()
    novel_logits = novel_logits.detach()
    probabilities = torch.cat([base_logits.softmax(1), novel_logits.softmax(1)], 1)
    gate_logits = _apply_mlp(gate, probabilities)
    shares = gate_logits.softmax(1)
    mixed_logits = shares[:, :1] * base_logits + shares[:, 1:] * novel_logits
    return mixed_logits, gate_logits


def new_teacher_weighting(base_classes: int, generator: torch.Generator) -> dict[str, Tensor]:
    return _new_mlp(base_classes, 1, generator)


def apply_teacher_weighting(weighting: dict[str, Tensor], base_similarities: Tensor) -> Tensor:
    """Return the base branch's share `[N]` of each image's teacher, from its class's cosines with the base classes."""
    return _apply_mlp(weighting, base_similarities)[:, 0].sigmoid()


def _new_mlp(inputs: int, outputs: int, generator: torch.Generator) -> dict[str, Tensor]:
    layers = {
        "hidden": linear_weights(generator, _HIDDEN_WIDTH, inputs),
        "hidden_bias": torch.zeros(_HIDDEN_WIDTH, device=generator.device),
        "output": linear_weights(generator, outputs, _HIDDEN_WIDTH),
        "bias": torch.zeros(outputs, device=generator.device),
    }
    return {name: layer.requires_grad_() for name, layer in layers.items()}


def _apply_mlp(layers: dict[str, Tensor], inputs: Tensor) -> Tensor:
    hidden = F.linear(inputs, layers["hidden"], layers["hidden_bias"]).relu()
    return F.linear(hidden, layers["output"], layers["bias"])
