"""What a loss function receives."""

from collections.abc import Callable

import attrs
from torch import Generator, Tensor

from .._data.images import Canvases
from .._data.preprocessing import NormalisedImages, Pixels
from ..hookspecs import Training

# It takes some images, the side of the network's input and a generator, and returns one random crop of each image.
Augmentation = Callable[[Canvases, int, Generator], Pixels]


@attrs.frozen(eq=False, kw_only=True)
class Batch:
    """The images of one training step.

    Attributes:
        canvases: the images, before augmentation.
        labels: their classes, `[N]`.
        rows: their indices among the training images, `[N]`.
        fraction_done: the fraction of the stage's epochs that are finished.
    """

    canvases: Canvases
    labels: Tensor
    rows: Tensor
    fraction_done: float
    _training: Training
    _augmentation: Augmentation
    _accuracies: list[tuple[Tensor, int]]

    def pixels(self, augmentation: Augmentation | None = None) -> Pixels:
        """Return a new random crop `[N, 3, H, W]` of each image, with values from 0 to 1.

        `augmentation(canvases, side, generator)` replaces the stage's own. `standard_view` is such a function.
        """
        augment = augmentation or self._augmentation
        return augment(self.canvases, self._training.images.preprocessing.size, self._training.generator)

    def view(self, augmentation: Augmentation | None = None) -> NormalisedImages:
        """Return new `pixels`, normalised for the network."""
        return self._training.images.normalise(self.pixels(augmentation))

    def views(self, count: int, augmentation: Augmentation | None = None) -> list[NormalisedImages]:
        """Return this many independent results of `view`."""
        return [self.view(augmentation) for _ in range(count)]

    def record_accuracy(self, logits: Tensor, labels: Tensor | None = None) -> None:
        """Count logits `[N, C]` towards the epoch's accuracy. The labels are the batch's, unless others are given."""
        labels = self.labels if labels is None else labels
        self._accuracies.append(((logits.argmax(1) == labels).sum(), len(labels)))
