"""Random draws on a generator's own device."""

import torch
from torch import Tensor

# An integer below this bound, taken modulo a class's size, is as good as uniform.
_LARGE_BOUND = 2**31


def normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)


def permutation(generator: torch.Generator, count: int) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)


def integers(generator: torch.Generator, below: int, *shape: int) -> Tensor:
    return torch.randint(below, shape, generator=generator, device=generator.device)


def uniform(generator: torch.Generator, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
    return torch.empty(shape, device=generator.device).uniform_(low, high, generator=generator)


def coin_flips(generator: torch.Generator, probability: float, *shape: int) -> Tensor:
    """Draw booleans, each of which is true with this probability."""
    return uniform(generator, *shape) < probability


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


class ClassSampler:
    """Draws the row indices of images of given classes at random, without waiting for the device."""

    def __init__(self, labels: Tensor) -> None:
        self._rows_by_class = labels.argsort(stable=True)
        self._counts = torch.bincount(labels)
        self._starts = self._counts.cumsum(0) - self._counts
        self._largest_count = int(self._counts.max())

    def rows(self, classes: Tensor, generator: torch.Generator) -> Tensor:
        """Draw one row for each entry of `classes`, with replacement."""
        offsets = integers(generator, _LARGE_BOUND, *classes.shape) % self._counts[classes]
        return self._rows_by_class[self._starts[classes] + offsets]

    def distinct_rows(self, classes: Tensor, per_class: int, generator: torch.Generator) -> Tensor:
        """Draw rows `[classes, per_class]`. A row repeats only if its class has too few."""
        counts = self._counts[classes, None]

        # Sorting by random keys shuffles all classes at once. The padding of the smaller classes sorts last.
        keys = uniform(generator, len(classes), self._largest_count)
        is_padding = torch.arange(self._largest_count, device=classes.device) >= counts
        shuffled_offsets = torch.where(is_padding, keys + 1, keys).argsort(1)

        columns = torch.arange(per_class, device=classes.device) % counts
        offsets = shuffled_offsets.gather(1, columns)
        return self._rows_by_class[self._starts[classes, None] + offsets]
