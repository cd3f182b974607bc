"""Colour distortion, measured on many copies of an image whose colours are too mild to be clipped."""

import math

import pytest
import torch

from fscil_plugins.training import distort_colours

COPIES = 4000
RGB_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])

# The image has two pixels: a reddish one, and a darker grey one.
IMAGE = torch.tensor([[0.5, 0.3], [0.4, 0.3], [0.35, 0.3]]).view(1, 3, 1, 2)


@pytest.fixture
def distorted(generator):
    return distort_colours(IMAGE.repeat(COPIES, 1, 1, 1), generator)


def luma_and_chroma(images):
    """Return both pixels' luma, and the first pixel's chroma as a complex number, whose angle is the hue."""
    luma, in_phase, quadrature = (RGB_TO_YIQ @ images.flatten(2)).unbind(1)
    return luma, torch.complex(in_phase[:, 0], quadrature[:, 0])


def is_grey(images):
    return (images == images[:, :1]).flatten(1).all(1)


def is_unchanged(images):
    return (images == IMAGE).flatten(1).all(1)


def assert_spans(values, low, high):
    assert values.min().item() == pytest.approx(low, abs=0.02)
    assert values.max().item() == pytest.approx(high, abs=0.02)


def test_a_fifth_of_the_images_turn_grey(distorted):
    assert is_grey(distorted).float().mean().item() == pytest.approx(0.2, abs=0.03)


def test_four_fifths_of_the_images_are_jittered(distorted):
    coloured = distorted[~is_grey(distorted)]
    assert is_unchanged(coloured).float().mean().item() == pytest.approx(0.2, abs=0.03)


def test_jitter_has_the_ranges_of_torchvisions_color_jitter(distorted):
    original_luma, original_chroma = luma_and_chroma(IMAGE)
    luma, chroma = luma_and_chroma(distorted[~is_grey(distorted)])

    # Each factor also scales what the later ones act on, so it is divided out.
    brightness = luma.mean(1) / original_luma.mean()
    contrast = luma.diff()[:, 0] / original_luma.diff()[0] / brightness
    saturation = chroma.abs() / original_chroma.abs() / (brightness * contrast)
    assert_spans(brightness, 0.6, 1.4)
    assert_spans(contrast, 0.6, 1.4)
    assert_spans(saturation, 0.6, 1.4)
    assert_spans((chroma / original_chroma).angle(), -0.1 * math.tau, 0.1 * math.tau)


def test_vivid_colours_stay_between_zero_and_one(generator):
    images = torch.rand(200, 3, 4, 4, generator=generator).round()
    distorted = distort_colours(images, generator)
    assert distorted.shape == images.shape
    assert 0 <= distorted.min() < distorted.max() <= 1 + 1e-6
