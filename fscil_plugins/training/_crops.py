"""Random crops and flips of a whole batch at a time, on its device.

Crops are `[N, 3, H, W]`, from 0 to 1. None is flipped if the canvases' `may_flip` is false.
"""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from .._data.images import Canvases
from .._data.preprocessing import Pixels
from ._draws import coin_flips, uniform

# The benchmarks augment images of at most this side differently from larger ones.
CIFAR_SIDE = 32

_PADDING = 4
_FLIP_PROBABILITY = 0.5

# These are the defaults of torchvision's `RandomResizedCrop`.
_AREA_RANGE = (0.08, 1.0)
_MIN_ASPECT = 3 / 4
_MAX_ASPECT = 4 / 3
_BOX_ATTEMPTS = 10


def _draw_flips(canvases: Canvases, generator: Generator, *shape: int) -> Tensor:
    return coin_flips(generator, _FLIP_PROBABILITY if canvases.may_flip else 0.0, *shape)


def standard_view(canvases: Canvases, side: int, generator: Generator) -> Pixels:
    """Apply the benchmarks' training transform: a padded crop to CIFAR-sized images, and a resized crop to others."""
    canvas_side = canvases.pixels.shape[1]
    if canvas_side == side and side <= CIFAR_SIDE:
        return padded_crop(canvases, generator)
    return resized_crop(canvases, side, generator)


def padded_crop(canvases: Canvases, generator: Generator) -> Pixels:
    """Pad the images with black, crop them back to their size at a random offset, and flip half of them."""
    count, side = canvases.pixels.shape[:2]
    padded = F.pad(canvases.pixels, (0, 0, _PADDING, _PADDING, _PADDING, _PADDING))

    tops, lefts = torch.randint(2 * _PADDING + 1, (2, count, 1), generator=generator, device=generator.device)
    offsets = torch.arange(side, device=generator.device)
    rows = tops + offsets
    columns = lefts + offsets
    is_flipped = _draw_flips(canvases, generator, count, 1)
    columns = torch.where(is_flipped, columns.flip(1), columns)

    images = torch.arange(count, device=generator.device)
    crops = padded[images[:, None, None], rows[:, :, None], columns[:, None, :]]
    return crops.permute(0, 3, 1, 2) / 255


def resized_crop(
    canvases: Canvases, side: int, generator: Generator, area_range: tuple[float, ...] = _AREA_RANGE
) -> Pixels:
    """Resample a random box of each image, whose share of the area is in a range, and flip half of the crops."""
    boxes = random_boxes(canvases.aspects, generator, area_range)
    return crop_boxes(canvases, boxes, side, generator)


def random_boxes(aspects: Tensor, generator: Generator, area_range: tuple[float, ...]) -> Tensor:
    """Draw one box per image, as `RandomResizedCrop` does.

    The boxes are `[N, 4]`: the left, top, width and height, as fractions of the image's width and height.
    """
    count = len(aspects)
    min_area, max_area = area_range
    areas = uniform(generator, count, _BOX_ATTEMPTS, low=min_area, high=max_area)
    log_aspects = uniform(generator, count, _BOX_ATTEMPTS, low=math.log(_MIN_ASPECT), high=math.log(_MAX_ASPECT))
    relative_aspects = log_aspects.exp() / aspects[:, None]
    widths = (areas * relative_aspects).sqrt()
    heights = (areas / relative_aspects).sqrt()
    attempts = torch.stack([widths, heights], 2)

    # `argmax` finds the first attempt that fits into the image. If none fits, the first one is cut down to fit.
    fits = (attempts <= 1).all(2)
    first_fit = fits.byte().argmax(1)
    sizes = attempts[torch.arange(count, device=aspects.device), first_fit].clamp(max=1)
    corners = uniform(generator, count, 2) * (1 - sizes)
    return torch.cat([corners, sizes], 1)


def crop_boxes(canvases: Canvases, boxes: Tensor, side: int, generator: Generator) -> Pixels:
    """Resample each image's box to `side` pixels, and flip half of the crops."""
    count = len(boxes)
    left, top, width, height = boxes.unbind(1)
    is_flipped = _draw_flips(canvases, generator, count)
    signed_width = torch.where(is_flipped, -width, width)

    # In the coordinates of `affine_grid`, an image runs from -1 to 1.
    centre_x = 2 * left + width - 1
    centre_y = 2 * top + height - 1
    zero = torch.zeros_like(left)
    transforms = torch.stack([signed_width, zero, centre_x, zero, height, centre_y], 1).view(count, 2, 3)

    # In bfloat16 the sampling grid would be off by whole pixels.
    with torch.autocast(boxes.device.type, enabled=False):
        grid = F.affine_grid(transforms, [count, 3, side, side], align_corners=False)
        pixels = canvases.pixels.permute(0, 3, 1, 2) / 255
        return F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
