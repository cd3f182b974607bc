"""Ways to draw the indices of a batch's images. None waits for the device while it draws."""

import math

import torch
from torch import Generator, Tensor

from ._draws import uniform

# Batch norm fails on a single image.
MIN_BATCH_SIZE = 2

# An integer below this bound, taken modulo a class's size, is as good as uniform.
_LARGE_BOUND = 2**31


def shuffled_batches(images: int, batch_size: int, generator: Generator) -> list[Tensor]:
    """Shuffle the indices of this many images into batches of nearly equal size, so that the last one isn't tiny."""
    wanted_batches = math.ceil(images / batch_size)
    possible_batches = max(1, images // MIN_BATCH_SIZE)
    order = torch.randperm(images, generator=generator, device=generator.device)
    return list(order.tensor_split(min(wanted_batches, possible_batches)))


class ClassSampler:
    """Draws the indices of images class by class, for balanced batches and episodes. It is made from their labels."""

    def __init__(self, labels: Tensor) -> None:
        self._rows_by_class = labels.argsort(stable=True)
        self._counts = torch.bincount(labels)
        self._starts = self._counts.cumsum(0) - self._counts
        self._largest_count = int(self._counts.max())
        self._classes = labels.unique()  # A later session's labels don't start at 0.

    def rows(self, classes: Tensor, generator: Generator) -> Tensor:
        """Draw one index for each entry of `classes`, with replacement."""
        large = torch.randint(_LARGE_BOUND, classes.shape, generator=generator, device=generator.device)
        return self._rows_by_class[self._starts[classes] + large % self._counts[classes]]

    def distinct_rows(self, classes: Tensor, per_class: int, generator: Generator) -> Tensor:
        """Draw indices `[classes, per_class]`. An index repeats only if its class has too few."""
        counts = self._counts[classes, None]

        # Sorting by random keys shuffles all classes at once. The padding of the smaller classes sorts last.
        keys = uniform(generator, len(classes), self._largest_count)
        is_padding = torch.arange(self._largest_count, device=classes.device) >= counts
        shuffled_offsets = torch.where(is_padding, keys + 1, keys).argsort(1)

        columns = torch.arange(per_class, device=classes.device) % counts
        offsets = shuffled_offsets.gather(1, columns)
        return self._rows_by_class[self._starts[classes, None] + offsets]

    def episode(self, ways: int, per_class: int, generator: Generator) -> Tensor:
        """Draw indices `[ways, per_class]` of different random classes, or of all classes if there are fewer.

        Flattened, that is a class-balanced batch, in which the images of each class are adjacent.
        """
        order = torch.randperm(len(self._classes), generator=generator, device=generator.device)
        return self.distinct_rows(self._classes[order[:ways]], per_class, generator)
