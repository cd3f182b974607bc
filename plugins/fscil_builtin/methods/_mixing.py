"""Mixup and CutMix. Each mixes a batch with a shuffled copy of itself, and returns the images' own share too."""

import torch
from torch import Generator, Tensor

from .._random import symmetric_beta, uniform


def mixup(images: Tensor, partners: Tensor, concentration: float, generator: Generator) -> tuple[Tensor, Tensor]:
    share = symmetric_beta(generator, concentration, 1)[0]
    return share * images + (1 - share) * images[partners], share


def cutmix(images: Tensor, partners: Tensor, concentration: float, generator: Generator) -> tuple[Tensor, Tensor]:
    """Paste one square of each partner. The square may reach over the edge, so the share is counted afterwards."""
    side = images.shape[-1]
    reach = side * (1 - symmetric_beta(generator, concentration, 1)).sqrt() / 2
    pixel_centres = torch.arange(side, device=images.device) + 0.5
    in_rows, in_columns = (pixel_centres - uniform(generator, 2, 1, high=side)).abs() < reach
    in_square = in_rows[:, None] & in_columns
    return torch.where(in_square, images[partners], images), 1 - in_square.float().mean()
