"""Augmentation of a whole batch at a time, on its device. Images are `[N, 3, H, W]`, from 0 to 1."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from fscil_plugins import Canvases

from .._random import integers, uniform

_YIQ = ((0.299, 0.587, 0.114), (0.596, -0.274, -0.322), (0.211, -0.523, 0.312))
_RGB = ((1.0, 0.956, 0.621), (1.0, -0.272, -0.647), (1.0, -1.106, 1.703))


def beta(generator: Generator, concentration: float, *shape: int) -> Tensor:
    """Draws from Beta(a, a). torch's sampler takes no generator, but the engine seeds the global one for each hook."""
    a = torch.full(shape, concentration, device=generator.device)
    return torch.distributions.Beta(a, a, validate_args=False).sample()


def padded_crop(canvases: Canvases, generator: Generator, padding: int = 4) -> Tensor:
    """Pad with black, crop back to the old size at a random place, and flip half of the images."""
    count, side = canvases.pixels.shape[:2]
    padded = F.pad(canvases.pixels, (0, 0, padding, padding, padding, padding))
    corners = integers(generator, 2 * padding + 1, 2, count, 1)
    rows, columns = corners + torch.arange(side, device=generator.device)
    columns = torch.where(uniform(generator, count, 1) < 0.5, columns.flip(1), columns)
    images = torch.arange(count, device=generator.device)
    return padded[images[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2) / 255


def random_boxes(aspects: Tensor, generator: Generator, area: tuple[float, ...], tries: int = 10) -> Tensor:
    """`[N, 4]`: left, top, width and height as shares of each image, drawn as `RandomResizedCrop` draws them."""
    count = len(aspects)
    shares = uniform(generator, count, tries, low=area[0], high=area[1])
    ratios = uniform(generator, count, tries, low=math.log(3 / 4), high=math.log(4 / 3)).exp() / aspects[:, None]
    sizes = torch.stack([(shares * ratios).sqrt(), (shares / ratios).sqrt()], 2)
    first_fit = (sizes <= 1).all(2).byte().argmax(1)
    size = sizes[torch.arange(count, device=aspects.device), first_fit].clamp(max=1)
    return torch.cat([uniform(generator, count, 2) * (1 - size), size], 1)


def cut(canvases: Canvases, boxes: Tensor, side: int, generator: Generator) -> Tensor:
    """Resample each image's box to `side` pixels, and flip half of them."""
    left, top, width, height = boxes.unbind(1)
    mirror, zero = torch.where(uniform(generator, len(boxes)) < 0.5, -1.0, 1.0), torch.zeros_like(left)
    theta = torch.stack([mirror * width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1], 1)
    # In bfloat16 the sampling grid would be off by whole pixels.
    with torch.autocast(boxes.device.type, enabled=False):
        grid = F.affine_grid(theta.view(-1, 2, 3), [len(boxes), 3, side, side], align_corners=False)
        pixels = canvases.pixels.permute(0, 3, 1, 2) / 255
        return F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def resized_crop(canvases: Canvases, side: int, generator: Generator, area: tuple[float, ...] = (0.08, 1)) -> Tensor:
    return cut(canvases, random_boxes(canvases.aspects, generator, area), side, generator)


def standard_view(canvases: Canvases, side: int, generator: Generator) -> Tensor:
    """The benchmarks' training transform: a padded crop of CIFAR-sized images, and a resized crop of others."""
    tiny = canvases.pixels.shape[1] == side <= 32
    return padded_crop(canvases, generator) if tiny else resized_crop(canvases, side, generator)


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return _YIQ[0][0] * red + _YIQ[0][1] * green + _YIQ[0][2] * blue


def distort_colours(images: Tensor, generator: Generator) -> Tensor:
    """Jitter by (0.4, 0.4, 0.4, 0.1) with probability 0.8, then greyscale with probability 0.2.

    The four changes come in a fixed order, and the hue turns in YIQ rather than in HSV.
    """
    count = len(images)
    brightness, contrast, saturation = uniform(generator, 3, count, 1, 1, 1, low=0.6, high=1.4)
    changed = (images * brightness).clamp(0, 1)
    changed = _grey(changed).mean((2, 3), keepdim=True).lerp(changed, contrast).clamp(0, 1)
    changed = _grey(changed).lerp(changed, saturation).clamp(0, 1)
    angle = uniform(generator, count, 1, 1, low=-0.2 * math.pi, high=0.2 * math.pi)
    y, i, q = (sum(w * channel for w, channel in zip(row, changed.unbind(1), strict=True)) for row in _YIQ)
    i, q = angle.cos() * i - angle.sin() * q, angle.sin() * i + angle.cos() * q
    changed = torch.stack([y + row[1] * i + row[2] * q for row in _RGB], 1).clamp(0, 1)
    images = torch.where(uniform(generator, count, 1, 1, 1) < 0.8, changed, images)
    return torch.where(uniform(generator, count, 1, 1, 1) < 0.2, _grey(images), images)


def auto_augment(images: Tensor, generator: Generator, groups: int = 16) -> Tensor:
    """AutoAugment: CIFAR-10's policy with Cutout for tiny images, and ImageNet's otherwise.

    The batch, which is in random order, is cut into groups that each share one sub-policy.
    """
    from torchvision.transforms import v2

    side = images.shape[-1]
    policy = v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10 if side <= 32 else v2.AutoAugmentPolicy.IMAGENET, fill=128)
    with torch.device("cpu"), torch.autocast(images.device.type, enabled=False):  # It draws its choices on the host.
        images = torch.cat([policy(group) for group in (images * 255).round().byte().chunk(groups)]) / 255
    if side > 32:
        return images
    centres = uniform(generator, 2, len(images), 1, high=side)
    rows, columns = (torch.arange(side, device=images.device) - centres).abs() < side / 4
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)
