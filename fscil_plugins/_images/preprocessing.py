"""The test transform."""

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

# The ends of a longer strip are cut off first, since enlarging it whole could take gigabytes.
_LONGEST_ASPECT = 256


@attrs.frozen(kw_only=True)
class Preprocessing:
    """Resize, crop the centre, scale to 0..1 and normalise.

    Attributes:
        size: the side of the crop.
        resize: the short side before cropping.
        squash: resize both sides to `resize`, giving up the aspect ratio.
        interpolation: the name of one of Pillow's filters.
        mean: by RGB channel.
        std: by RGB channel.
    """

    size: int = 224
    resize: int = 256
    squash: bool = False
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = attrs.field(default=(0.485, 0.456, 0.406), converter=tuple[float, ...])
    std: tuple[float, ...] = attrs.field(default=(0.229, 0.224, 0.225), converter=tuple[float, ...])


def resample(image: Image.Image, width: int, height: int, how: Preprocessing) -> np.ndarray:
    """Bytes `[height, width, 3]`."""
    return np.asarray(image.resize((width, height), Image.Resampling[how.interpolation.upper()]))


def _geometry(width: int, height: int, how: Preprocessing) -> tuple[int, int, tuple[slice, slice]]:
    """The resized width and height, and the crop's rows and columns."""
    short = min(width, height)
    width, height = (how.resize if how.squash else int(how.resize * side / short) for side in (width, height))
    left, top = (round((side - how.size) / 2) for side in (width, height))
    return width, height, (slice(top, top + how.size), slice(left, left + how.size))


def centre_crop(image: Image.Image, how: Preprocessing) -> np.ndarray:
    """What torchvision's `Resize` and `CenterCrop` give."""
    short = min(image.size)
    if max(image.size) > _LONGEST_ASPECT * short and not how.squash:
        left, top = (max(0, side - _LONGEST_ASPECT * short) // 2 for side in image.size)
        image = image.crop((left, top, image.width - left, image.height - top))
    width, height, window = _geometry(*image.size, how)
    return resample(image, width, height, how)[window]


def centre_crop_on_device(pixels: Tensor, how: Preprocessing) -> Tensor:
    """The same from bytes `[H, W, 3]` on any device, up to rounding, for bilinear and bicubic filters."""
    width, height, window = _geometry(pixels.shape[1], pixels.shape[0], how)
    resized = F.interpolate(
        pixels.permute(2, 0, 1)[None].float(), (height, width), mode=how.interpolation, antialias=True
    )
    return resized[0].permute(1, 2, 0)[window].round().clamp(0, 255).byte()


def normalise(pixels: Tensor, how: Preprocessing) -> Tensor:
    """Images `[N, 3, H, W]`, as bytes or from 0 to 1, in the form that the network takes."""
    mean, std = torch.tensor([how.mean, how.std], device="cpu").to(pixels.device, non_blocking=True)[..., None, None]
    return ((pixels / 255 if pixels.dtype == torch.uint8 else pixels) - mean) / std
