"""The test transform."""

import attrs
import numpy as np
import torch
from PIL import Image
from torch import Tensor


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


def resample(image: Image.Image, side: int, how: Preprocessing, box: tuple[float, ...] | None = None) -> np.ndarray:
    """`[side, side, 3]` bytes of the image, or of a box in it."""
    return np.asarray(image.resize((side, side), Image.Resampling[how.interpolation.upper()], box))  # type: ignore[arg-type]


def centre_crop(image: Image.Image, how: Preprocessing) -> np.ndarray:
    """What torchvision's `Resize` and `CenterCrop` give, resampling only the part that is kept."""
    short = min(image.size)
    resized = [how.resize if how.squash else int(how.resize * side / short) for side in image.size]
    corner = [round((side - how.size) / 2) for side in resized]
    box = [(corner[axis] + far) * image.size[axis] / resized[axis] for far in (0, how.size) for axis in (0, 1)]
    return resample(image, how.size, how, tuple(box))


def normalise(pixels: Tensor, how: Preprocessing) -> Tensor:
    """Images `[N, 3, H, W]`, as bytes or from 0 to 1, in the form that the network takes."""
    mean, std = torch.tensor([how.mean, how.std], device="cpu").to(pixels.device, non_blocking=True)[..., None, None]
    return ((pixels / 255 if pixels.dtype == torch.uint8 else pixels) - mean) / std
