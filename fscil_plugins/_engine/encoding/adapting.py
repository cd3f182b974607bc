"""Adapts a copy of a frozen network to the hardware that encodes with it. The network itself stays as it is."""

import copy

import torch
from torch import nn

from ..hardware import Hardware, cpu_has_amx


def network_for(hardware: Hardware, module: nn.Module) -> nn.Module:
    """Return the module, or a copy of it that suits this hardware better."""
    if hardware.name != hardware.device.type:
        return copy.deepcopy(module).to(hardware.name)
    if hardware.name == "cpu" and hardware.precision == "bf16":
        return _for_bf16_on_cpu(copy.deepcopy(module))
    return module


def _for_bf16_on_cpu(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        # Autocast would round these weights again for each batch, and a CPU's batches are small.
        if type(layer) in (nn.Linear, nn.Conv2d):
            layer.to(torch.bfloat16)
        # This is the switch of timm's attention layers. torch's fused attention is slow in bf16 without AMX.
        if hasattr(layer, "fused_attn") and not cpu_has_amx():
            layer.fused_attn = False  # type: ignore[assignment]
    return module
