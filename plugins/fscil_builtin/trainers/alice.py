from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import FscilError, Training, hookimpl, option

from .._maths import cosines
from .._random import permutation
from . import _augment
from ._loop import Batch, LoopTrainer

# Every pair of classes gets a row of the head: 400 classes make 80,000 rows, and 2 GB with their gradients.
_MOST_MIXED_CLASSES = 400


def cosface_loss(similarities: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    return F.cross_entropy(scale * (similarities.float() - margin * F.one_hot(labels, similarities.shape[1])), labels)


def pair_labels(first: Tensor, second: Tensor, classes: int) -> Tensor:
    """Each unordered pair of different classes is a class of its own, numbered after the real ones."""
    low, high = first.minimum(second), first.maximum(second)
    return classes + low * (2 * classes - low - 1) // 2 + high - low - 1


class Alice(LoopTrainer):
    """CosFace through a projection head, on two views of each image and on mixed classes. Follow it with `ncm`.

    Departures from the released code: the last epoch is kept, not the best on test data; images are normalised and
    tested as the benchmark says; and colour jitter has a fixed order and turns the hue in YIQ.
    """

    paper = "Peng et al., 2022 (ALICE)"
    quick_options: ClassVar = {"epochs": 1, "projection": 32}

    lr: float = 0.01
    scale: float = option(30.0, "CosFace's scale.", above=0)
    margin: float = option(0.4, "CosFace's margin.", least=0)
    projection: int = option(2048, "The width of the projection head.", least=1)
    mixes: int = option(4, "Times that a batch is mixed with itself into new classes. 0 turns that off.", least=0)
    reserved: int = option(120, "Rows of the head that no base image belongs to.", least=0)

    def _views(self, training: Training, batch: Batch) -> tuple[Tensor, Tensor]:
        """Images `[2, N, 3, H, W]`, the mixed ones last, and their labels. Both views mix the same pairs alike."""
        generator, side = training.generator, training.images.preprocessing.size
        crops = (_augment.resized_crop(batch.canvases, side, generator, (0.2, 1)) for _ in range(2))
        views = torch.stack([training.images.normalise(_augment.distort_colours(crop, generator)) for crop in crops])
        images, labels = [views], [batch.labels]
        for _ in range(self.mixes):
            partners = permutation(generator, len(batch.labels))
            differ = batch.labels != batch.labels[partners]
            share = _augment.beta(generator, 20.0, len(partners), 1, 1, 1)
            share = torch.where((share - 0.5).abs() > 0.1, 0.5, share)
            images.append(views[:, partners].lerp(views, share)[:, differ])
            labels.append(pair_labels(batch.labels, batch.labels[partners], training.classes)[differ])
        return torch.cat(images, 1), torch.cat(labels)

    @hookimpl
    def train_base(self, training: Training) -> None:
        classes, width = training.classes, self.projection
        if self.mixes and classes > _MOST_MIXED_CLASSES:
            raise FscilError(f"Mixing is limited to {_MOST_MIXED_CLASSES} base classes. Set mixes=0.")
        rows = classes + self.reserved + (classes * (classes - 1) // 2 if self.mixes else 0)
        with training.device:
            projector = nn.Sequential(
                nn.Linear(training.dimensions, width),
                nn.BatchNorm1d(width),
                nn.ReLU(),
                nn.Linear(width, width),
                nn.BatchNorm1d(width, affine=False),
            )
            head = nn.Linear(width, rows, bias=False)
        nn.init.xavier_uniform_(head.weight)

        def loss(batch: Batch) -> Tensor:
            views, labels = self._views(training, batch)
            projected = [
                projector(training.network(view.contiguous(memory_format=torch.channels_last))) for view in views
            ]
            return cosface_loss(cosines(torch.cat(projected), head.weight), labels.repeat(2), self.scale, self.margin)

        self.fit(training, nn.ModuleList([projector, head]), loss)
