"""AutoAugment of a whole batch at a time, on its device. Images are `[N, 3, H, W]`, from 0 to 1."""

import torch
from torch import Generator, Tensor

from .._data.preprocessing import Pixels
from ._crops import CIFAR_SIDE
from ._draws import uniform

# torchvision draws one sub-policy per call. The batch, which is in random order, is split into this many calls.
_GROUPS = 16

_GREY_BYTE = 128
_CUTOUT_SHARE_OF_SIDE = 0.5


def auto_augment(images: Pixels, generator: Generator) -> Pixels:
    """Apply the CIFAR-10 policy and Cutout to CIFAR-sized images, and the ImageNet policy to larger ones."""
    side = images.shape[-1]
    if side <= CIFAR_SIDE:
        return _cutout(_apply_policy(images, "cifar10"), generator)
    return _apply_policy(images, "imagenet")


def _apply_policy(images: Tensor, name: str) -> Tensor:
    from torchvision.transforms import v2

    policy = v2.AutoAugment(v2.AutoAugmentPolicy(name), fill=_GREY_BYTE)
    # The policy makes its random choices on the CPU, with torch's global generator.
    with torch.device("cpu"), torch.autocast(images.device.type, enabled=False):
        groups = (images * 255).round().byte().chunk(_GROUPS)
        return torch.cat([policy(group) for group in groups]) / 255


def _cutout(images: Tensor, generator: Generator) -> Tensor:
    """Paint a black square at a random position of each image. The square may reach over the edge."""
    side = images.shape[-1]
    reach = _CUTOUT_SHARE_OF_SIDE * side / 2
    centre_rows, centre_columns = uniform(generator, 2, len(images), 1, high=side)
    positions = torch.arange(side, device=images.device)
    in_rows = (positions - centre_rows).abs() < reach
    in_columns = (positions - centre_columns).abs() < reach
    in_square = in_rows[:, None, :, None] & in_columns[:, None, None, :]
    return images.masked_fill(in_square, 0.0)
