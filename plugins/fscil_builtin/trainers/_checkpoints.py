"""The checkpoints from which an interrupted training resumes."""

import torch
from loguru import logger
from torch import Tensor, nn

from fscil_plugins import Checkpoints


def save_checkpoint(
    checkpoints: Checkpoints, name: str, modules: nn.Module, optimiser: torch.optim.SGD, finished_epochs: int
) -> None:
    """Save the modules' state, the optimiser's momentum and the number of finished epochs."""
    tensors = {f"module.{key}": tensor for key, tensor in modules.state_dict().items()}
    for index, parameter in enumerate(_parameters(optimiser)):
        momentum = optimiser.state[parameter].get("momentum_buffer")
        if momentum is not None:
            tensors[f"momentum.{index}"] = momentum
    tensors["epochs"] = torch.tensor(finished_epochs, device="cpu")
    checkpoints.save(name, tensors)


def restore_checkpoint(checkpoints: Checkpoints, name: str, modules: nn.Module, optimiser: torch.optim.SGD) -> int:
    """Restore the modules and the optimiser if there is a checkpoint, and return the number of finished epochs."""
    tensors = checkpoints.load(name)
    if tensors is None:
        return 0

    modules.load_state_dict({key: tensors[f"module.{key}"] for key in modules.state_dict()})
    for index, parameter in enumerate(_parameters(optimiser)):
        momentum = tensors.get(f"momentum.{index}")
        if momentum is not None:
            optimiser.state[parameter]["momentum_buffer"] = torch.empty_like(parameter).copy_(momentum)

    finished_epochs = int(tensors["epochs"])
    logger.info("Resuming after epoch {}", finished_epochs)
    return finished_epochs


def _parameters(optimiser: torch.optim.SGD) -> list[Tensor]:
    parameters = []
    for group in optimiser.param_groups:
        parameters.extend(group["params"])
    return parameters
