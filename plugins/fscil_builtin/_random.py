"""Random draws on a generator's own device."""

import torch
from torch import Tensor


def normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)


def permutation(generator: torch.Generator, count: int) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)


def integers(generator: torch.Generator, below: int, *shape: int) -> Tensor:
    return torch.randint(below, shape, generator=generator, device=generator.device)


def uniform(generator: torch.Generator, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
    return torch.empty(shape, device=generator.device).uniform_(low, high, generator=generator)


def symmetric_beta(generator: torch.Generator, concentration: float, *shape: int) -> Tensor:
    """Draw from Beta(concentration, concentration).

    torch's sampler takes no generator, so `generator` gives only the device. The draws come from torch's global
    generator, which the training loop seeds before each epoch.
    """
    concentrations = torch.full(shape, concentration, device=generator.device)
    return torch.distributions.Beta(concentrations, concentrations, validate_args=False).sample()


def linear_weights(generator: torch.Generator, outputs: int, inputs: int) -> Tensor:
    """Draw a weight matrix `[outputs, inputs]` from the distribution that `nn.Linear` uses."""
    bound = inputs**-0.5
    return uniform(generator, outputs, inputs, low=-bound, high=bound)
