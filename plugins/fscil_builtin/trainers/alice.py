from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from fscil_plugins import Canvases, FscilError, Training, hookimpl, option
from fscil_plugins.training import Batch, LoopTrainer, distort_colours, resized_crop

from .._maths import cosines
from .._random import permutation, symmetric_beta

_VIEWS = 2
_CROP_AREA_RANGE = (0.2, 1.0)

# An image's share of a mixture is drawn from a symmetric Beta distribution, and is reset if it is too far from a half.
_MIX_CONCENTRATION = 20.0
_EVEN_SHARE = 0.5
_MAX_SHARE_DEVIATION = 0.1

# Every pair of classes gets a row of the head. 400 classes make 80,000 rows, which take 2 GB with their gradients.
_MAX_MIXED_CLASSES = 400


def cosface_loss(similarities: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    """Return the cross-entropy of the scaled cosines, after the margin is subtracted from the true class's cosine."""
    margins = margin * F.one_hot(labels, similarities.shape[1])
    return F.cross_entropy(scale * (similarities.float() - margins), labels)


def pair_labels(first: Tensor, second: Tensor, classes: int) -> Tensor:
    """Give each unordered pair of different classes a label of its own, numbered after the real classes."""
    low = first.minimum(second)
    high = first.maximum(second)
    pairs_with_lower_class = low * (2 * classes - low - 1) // 2
    return classes + pairs_with_lower_class + (high - low - 1)


def _mix_classes(training: Training, views: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mix each image with a random partner. Return the mixtures, their pair labels, and which pairs differ in class.

    Both views mix the same pairs in the same proportions.
    """
    partners = permutation(training.generator, len(labels))
    shares = symmetric_beta(training.generator, _MIX_CONCENTRATION, len(labels), 1, 1, 1)
    shares = torch.where((shares - _EVEN_SHARE).abs() > _MAX_SHARE_DEVIATION, _EVEN_SHARE, shares)
    mixtures = views[:, partners].lerp(views, shares)
    mixture_labels = pair_labels(labels, labels[partners], training.classes)
    return mixtures, mixture_labels, labels != labels[partners]


class Alice(LoopTrainer):
    """CosFace through a projection head, on two views of each image and on mixed classes. Follow it with `ncm`.

    It departs from the released code in four ways. It keeps the last epoch, instead of the best one on test data.
    Images are normalised and tested as the benchmark prescribes. Colour jitter has a fixed order and turns the hue in
    the YIQ colour space. From scratch, it takes the backbone's own initial weights, as every trainer here does, whereas
    the authors keep torch's default.
    """

    paper = "Peng et al., 2022 (ALICE)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "projection": 32}

    lr: float = 0.01
    scale: float = option(30.0, "CosFace's scale, which turns cosines into logits.", above=0)
    margin: float = option(0.4, "CosFace's margin, which is subtracted from the true class's cosine.", least=0)
    projection: int = option(2048, "The width of the projection head.", least=1)
    mixes: int = option(4, "How many times a batch is mixed with itself into new classes. 0 turns mixing off.", least=0)
    reserved: int = option(120, "The number of rows of the head that are reserved for future classes.", least=0)

    def augment(self, canvases: Canvases, side: int, generator: Generator) -> Tensor:
        return distort_colours(resized_crop(canvases, side, generator, _CROP_AREA_RANGE), generator)

    def _new_projector(self, training: Training) -> nn.Module:
        with training.device:
            return nn.Sequential(
                nn.Linear(training.dimensions, self.projection),
                nn.BatchNorm1d(self.projection),
                nn.ReLU(),
                nn.Linear(self.projection, self.projection),
                nn.BatchNorm1d(self.projection, affine=False),
            )

    def _new_head(self, training: Training) -> nn.Linear:
        rows = training.classes + self.reserved
        if self.mixes > 0:
            rows += training.classes * (training.classes - 1) // 2
        head = nn.Linear(self.projection, rows, bias=False, device=training.device)
        nn.init.xavier_uniform_(head.weight)
        return head

    def _views_with_mixtures(self, training: Training, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the images `[2, N, 3, H, W]`, with the mixtures after the real ones, and their labels `[N]`."""
        views = torch.stack(batch.views(_VIEWS))
        if self.mixes == 0:
            return views, batch.labels
        mixes = [_mix_classes(training, views, batch.labels) for _ in range(self.mixes)]
        mixtures, mixture_labels, classes_differ = zip(*mixes, strict=True)
        kept = torch.cat(classes_differ).nonzero()[:, 0]  # This waits for the device, so it is done once for all mixes.
        images = torch.cat([views, torch.cat(mixtures, 1)[:, kept]], 1)
        return images, torch.cat([batch.labels, torch.cat(mixture_labels)[kept]])

    @hookimpl
    def train_base(self, training: Training) -> None:
        if self.mixes > 0 and training.classes > _MAX_MIXED_CLASSES:
            raise FscilError(f"Mixing is limited to {_MAX_MIXED_CLASSES} base classes. Set mixes=0.")
        projector = self._new_projector(training)
        head = self._new_head(training)

        def loss(batch: Batch) -> Tensor:
            views, labels = self._views_with_mixtures(training, batch)
            projections = []
            for view in views:
                features = training.network(view.contiguous(memory_format=torch.channels_last))
                projections.append(projector(features))
            similarities = cosines(torch.cat(projections), head.weight)
            batch.record_accuracy(similarities[: len(batch.labels), : training.classes])
            return cosface_loss(similarities, labels.repeat(_VIEWS), self.scale, self.margin)

        self.fit(training, nn.ModuleList([projector, head]), loss)
