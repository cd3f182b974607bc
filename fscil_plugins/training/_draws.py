"""Random draws on a generator's own device."""

import torch
from torch import Generator, Tensor


def uniform(generator: Generator, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
    return torch.empty(shape, device=generator.device).uniform_(low, high, generator=generator)


def coin_flips(generator: Generator, probability: float, *shape: int) -> Tensor:
    """Draw booleans, each of which is true with this probability."""
    return uniform(generator, *shape) < probability
