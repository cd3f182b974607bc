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


def linear_weights(generator: torch.Generator, outputs: int, inputs: int) -> Tensor:
    """As `nn.Linear` draws them."""
    return uniform(generator, outputs, inputs, low=-(inputs**-0.5), high=inputs**-0.5)


class ClassSampler:
    """Draws rows of given classes at random, without waiting for the device."""

    def __init__(self, labels: Tensor) -> None:
        self.order, self.counts = labels.argsort(stable=True), torch.bincount(labels)
        self.starts, self.largest = self.counts.cumsum(0) - self.counts, int(self.counts.max())

    def rows(self, classes: Tensor, generator: torch.Generator) -> Tensor:
        """One row for each entry of `classes`, with replacement."""
        return self.order[self.starts[classes] + integers(generator, 2**31, *classes.shape) % self.counts[classes]]

    def distinct_rows(self, classes: Tensor, each: int, generator: torch.Generator) -> Tensor:
        """`[classes, each]` rows, which repeat only in a class that has too few."""
        counts, places = self.counts[classes, None], torch.arange(self.largest, device=classes.device)
        shuffled = (uniform(generator, len(classes), self.largest) + (places >= counts)).argsort(1)
        return self.order[
            self.starts[classes, None] + shuffled.gather(1, torch.arange(each, device=classes.device) % counts)
        ]
