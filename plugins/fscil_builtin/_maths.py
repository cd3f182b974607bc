"""Small tensor functions that several methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def cosines(left: Tensor, right: Tensor) -> Tensor:
    """`[N, M]`, between the rows of `left` and those of `right`."""
    return unit(left) @ unit(right).T


def append(old: Tensor | None, new: Tensor) -> Tensor:
    return new if old is None else torch.cat([old, new])


def without(rows: Tensor, index: int) -> Tensor:
    return torch.cat([rows[:index], rows[index + 1 :]])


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


def base_similarity(novel: Tensor, base: Tensor, scale: float = 16.0) -> Tensor:
    """TEEN's weights `[novel, base]`: a softmax over each novel mean's cosines with the base means."""
    return (scale * cosines(novel, base)).softmax(1)


def calibrated_means(novel: Tensor, base: Tensor, alpha: float) -> Tensor:
    """TEEN's calibration: each unit novel mean, moved towards the base means that it resembles."""
    return alpha * unit(novel) + (1 - alpha) * unit(base_similarity(novel, base) @ unit(base))


def covariance(features: Tensor) -> Tensor:
    """With the divisor n - 1, and zero for one image."""
    centred = features - features.mean(0)
    return centred.T @ centred / max(1, len(features) - 1)


def calibrated_covariances(own: Tensor, means: Tensor, base_means: Tensor, base: Tensor, beta: float) -> Tensor:
    """Goswami et al.'s calibration: each novel covariance `[D, D]` plus the base ones, under TEEN's weights."""
    return beta * (own + torch.einsum("nb,bij->nij", base_similarity(means, base_means), base))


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
