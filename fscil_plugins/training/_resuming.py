"""The saved progress from which an interrupted training resumes."""

from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._common.errors import FscilError
from .._common.tensors import add_prefix, select_prefix


@attrs.frozen
class FinishedEpoch:
    """One epoch's number of steps, and its figures. An accuracy that wasn't recorded is NaN."""

    steps: float
    loss: float
    accuracy: float
    learning_rate: float


def progress_of(modules: nn.Module, optimiser: Optimizer, history: list[FinishedEpoch]) -> dict[str, Tensor]:
    tensors = add_prefix("module", modules.state_dict())
    for index, state in optimiser.state_dict()["state"].items():
        for name, value in state.items():
            if isinstance(value, Tensor):
                tensors[f"optimiser.{index}.{name}"] = value
            elif isinstance(value, int | float):
                number_type = torch.int64 if isinstance(value, int) else torch.float64
                tensors[f"numbers.{index}.{name}"] = torch.tensor(value, dtype=number_type, device="cpu")
            elif value is not None:
                raise FscilError(f"The optimiser's state '{name}' can't be saved, since it is no tensor and no number.")
    tensors["history"] = torch.tensor([attrs.astuple(epoch) for epoch in history], dtype=torch.float64, device="cpu")
    return tensors


def restore_progress(tensors: Mapping[str, Tensor], modules: nn.Module, optimiser: Optimizer) -> list[FinishedEpoch]:
    """Restore the modules and the optimiser's state, and return the finished epochs. The rates stay as they are."""
    modules.load_state_dict(select_prefix("module", tensors))

    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Any]] = {}
    for key, tensor in tensors.items():
        kind, _, place = key.partition(".")
        if kind in ("optimiser", "numbers"):
            index, _, name = place.partition(".")
            value = tensor.item() if kind == "numbers" else _laid_out_like(parameters[int(index)], tensor)
            state.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})
    return [FinishedEpoch(*row) for row in tensors["history"].tolist()]


def _laid_out_like(parameter: Tensor, saved: Tensor) -> Tensor:
    """A file has no strides, and fused optimisers need those of their parameters."""
    if saved.ndim == 0 or saved.shape != parameter.shape:
        return saved
    return torch.empty_like(parameter).copy_(saved)
