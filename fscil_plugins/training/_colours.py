"""Colour distortion of a whole batch at a time, on its device. Images are `[N, 3, H, W]`, from 0 to 1."""

import math

import torch
from torch import Generator, Tensor

from .._data.preprocessing import Pixels
from ._draws import coin_flips, uniform

_JITTER_PROBABILITY = 0.8
_GREYSCALE_PROBABILITY = 0.2

# Brightness, contrast and saturation are each multiplied by a factor in this range.
_MIN_FACTOR = 0.6
_MAX_FACTOR = 1.4

# In the YIQ colour space, Y is the luma, and the hue is the angle in the plane of I and Q.
_RGB_TO_Y = (0.299, 0.587, 0.114)
_RGB_TO_I = (0.596, -0.274, -0.322)
_RGB_TO_Q = (0.211, -0.523, 0.312)
_IQ_TO_RGB = ((0.956, 0.621), (-0.272, -0.647), (-1.106, 1.703))


def distort_colours(images: Pixels, generator: Generator) -> Pixels:
    """Apply SimCLR's distortion: jitter the colours and the hue of 80% of the images, and then turn 20% grey."""
    count = len(images)
    jittered = jitter_colours(images, generator)
    is_jittered = coin_flips(generator, _JITTER_PROBABILITY, count, 1, 1, 1)
    images = torch.where(is_jittered, jittered, images)
    is_grey = coin_flips(generator, _GREYSCALE_PROBABILITY, count, 1, 1, 1)
    return torch.where(is_grey, _grey(images), images)


def jitter_colours(images: Pixels, generator: Generator, hue: float = 0.1) -> Pixels:
    """Act like torchvision's `ColorJitter(0.4, 0.4, 0.4, hue)`, but in a fixed order and with the hue in YIQ."""
    count = len(images)
    brightness, contrast, saturation = uniform(generator, 3, count, 1, 1, 1, low=_MIN_FACTOR, high=_MAX_FACTOR)
    hue_angles = uniform(generator, count, 1, 1, low=-hue * math.tau, high=hue * math.tau)

    images = (images * brightness).clamp(0, 1)
    mean_grey = _grey(images).mean((2, 3), keepdim=True)
    images = mean_grey.lerp(images, contrast).clamp(0, 1)
    images = _grey(images).lerp(images, saturation).clamp(0, 1)
    return _turn_hue(images, hue_angles).clamp(0, 1) if hue else images


def _turn_hue(images: Tensor, angles: Tensor) -> Tensor:
    luma = _mix_channels(images, _RGB_TO_Y)
    chroma_i = _mix_channels(images, _RGB_TO_I)
    chroma_q = _mix_channels(images, _RGB_TO_Q)
    turned_i = angles.cos() * chroma_i - angles.sin() * chroma_q
    turned_q = angles.sin() * chroma_i + angles.cos() * chroma_q
    channels = [luma + i_weight * turned_i + q_weight * turned_q for i_weight, q_weight in _IQ_TO_RGB]
    return torch.stack(channels, 1)


def _grey(images: Tensor) -> Tensor:
    """Return the luma as images of one channel, `[N, 1, H, W]`."""
    return _mix_channels(images, _RGB_TO_Y)[:, None]


def _mix_channels(images: Tensor, weights: tuple[float, float, float]) -> Tensor:
    """Return a weighted sum `[N, H, W]` of the three channels."""
    red, green, blue = images.unbind(1)
    red_weight, green_weight, blue_weight = weights
    return red_weight * red + green_weight * green + blue_weight * blue
