"""The test transform, which turns a decoded image into a network's input."""

from typing import Annotated

import attrs
import numpy as np
import torch
from PIL import Image
from torch import Tensor

# Two names for a tensor of images `[N, 3, H, W]`, by which every signature says whether it is normalised yet.
Pixels = Annotated[Tensor, "Pixels"]  # Its values are from 0 to 1. Augmentation works on these.
NormalisedImages = Annotated[Tensor, "NormalisedImages"]  # A network takes these.

# An image with a larger aspect ratio has its ends cut off first, since enlarging it whole could take gigabytes.
_LARGEST_ASPECT_RATIO = 256


@attrs.frozen(kw_only=True)
class Preprocessing:
    """A test transform: resize the image, crop its centre, scale it to 0..1 and normalise it.

    Attributes:
        size: the side of the crop.
        resize: the length of the short side before cropping.
        squash: whether to resize both sides to `resize`, which gives up the aspect ratio.
        interpolation: the name of one of Pillow's filters.
        mean: what to subtract from the red, green and blue channels.
        std: what to divide them by.
        whole_if_small: whether an image that fits within the crop is enlarged to fill it, and not cropped.
        round_down: whether a crop that can't be centred exactly lies to the top left, as `transformers` has it.
        whole_if_wider: an aspect ratio. An image that is wider or taller than this isn't cropped. It is squeezed by
            that ratio and fitted into the square, with bars of the mean colour beside it.
        may_flip: whether a mirror image shows the same class, so that training may flip its crops.
    """

    size: int = 224
    resize: int = 256
    squash: bool = False
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = attrs.field(default=(0.485, 0.456, 0.406), converter=tuple[float, ...])
    std: tuple[float, ...] = attrs.field(default=(0.229, 0.224, 0.225), converter=tuple[float, ...])
    whole_if_small: bool = False
    round_down: bool = False
    whole_if_wider: float | None = None
    may_flip: bool = True


def resample(image: Image.Image, width: int, height: int, preprocessing: Preprocessing) -> np.ndarray:
    """Resize an image with the transform's filter, and return its bytes `[height, width, 3]`."""
    interpolation = Image.Resampling[preprocessing.interpolation.upper()]
    return np.asarray(image.resize((width, height), interpolation))


def centre_crop(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """Return the bytes `[size, size, 3]` of the network's input. A crop is torchvision's `Resize` and `CenterCrop`."""
    if preprocessing.whole_if_small and max(image.size) <= preprocessing.size:
        return resample(image, preprocessing.size, preprocessing.size, preprocessing)
    if preprocessing.whole_if_wider and max(image.size) > preprocessing.whole_if_wider * min(image.size):
        return _between_bars(image, preprocessing)
    if not preprocessing.squash:
        image = _without_far_ends(image)
    width, height = _resized_shape(image.width, image.height, preprocessing)
    resized = resample(image, width, height, preprocessing)
    return resized[_centre(height, preprocessing), _centre(width, preprocessing)]


def normalise(pixels: Pixels, preprocessing: Preprocessing) -> NormalisedImages:
    """Turn images `[N, 3, H, W]`, which hold bytes or numbers from 0 to 1, into the network's input."""
    if pixels.dtype == torch.uint8:
        pixels = pixels / 255
    statistics = torch.tensor([preprocessing.mean, preprocessing.std], device="cpu")
    mean, std = statistics.to(pixels.device, non_blocking=True).view(2, 3, 1, 1)
    return (pixels - mean) / std


def _between_bars(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    assert preprocessing.whole_if_wider
    size = preprocessing.size
    short_side = max(1, round(size * preprocessing.whole_if_wider * min(image.size) / max(image.size)))
    width, height = (size, short_side) if image.width > image.height else (short_side, size)
    square = np.empty((size, size, 3), np.uint8)
    square[:] = np.round(255 * np.clip(preprocessing.mean, 0, 1))
    left, top = (size - width) // 2, (size - height) // 2
    square[top : top + height, left : left + width] = resample(image, width, height, preprocessing)
    return square


def _without_far_ends(image: Image.Image) -> Image.Image:
    longest = _LARGEST_ASPECT_RATIO * min(image.size)
    if max(image.size) <= longest:
        return image
    left = max(0, image.width - longest) // 2
    top = max(0, image.height - longest) // 2
    return image.crop((left, top, image.width - left, image.height - top))


def _resized_shape(width: int, height: int, preprocessing: Preprocessing) -> tuple[int, int]:
    """Return the width and the height before cropping."""
    if preprocessing.squash:
        return preprocessing.resize, preprocessing.resize
    short_side = min(width, height)
    return int(preprocessing.resize * width / short_side), int(preprocessing.resize * height / short_side)


def _centre(length: int, preprocessing: Preprocessing) -> slice:
    spare = length - preprocessing.size
    start = spare // 2 if preprocessing.round_down else round(spare / 2)
    return slice(start, start + preprocessing.size)
