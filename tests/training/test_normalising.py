"""Images are normalised once."""

import pytest
import torch
from torch import nn

from drifting import Plain
from fscil_plugins import FscilError, Images, Preprocessing, run
from fscil_plugins._data.python_inputs import read_images
from fscil_plugins.training import LoopTrainer, standard_view
from helpers import THUMBNAIL, Nearest

HALVES = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}


def images_on_cpu(**statistics):
    preprocessing = Preprocessing(size=32, resize=32, **statistics)
    return Images(list(read_images([THUMBNAIL])), preprocessing, torch.device("cpu"), None)


def test_batches_are_the_pixel_batches_normalised():
    images = images_on_cpu(**HALVES)
    (pixels,), (normalised,) = images.pixel_batches(), images.batches()
    assert 0 <= pixels.min() < 0.2 and 0.9 < pixels.max() <= 1
    assert torch.equal(normalised, 2 * pixels - 1) and torch.equal(normalised, images.normalise(pixels))


@pytest.mark.parametrize("statistics", [{}, HALVES])
def test_normalising_twice_is_refused(statistics):
    images = images_on_cpu(**statistics)
    with pytest.raises(FscilError, match="takes pixels from 0 to 1, and got values from -"):
        images.normalise(next(images.batches()))


def test_noisy_pixels_pass_and_unscaled_ones_dont(generator):
    images = images_on_cpu(**HALVES)
    (pixels,) = images.pixel_batches()
    noisy = pixels + 0.2 * torch.randn(pixels.shape, generator=generator)
    assert torch.allclose(images.normalise(noisy), 2 * noisy - 1)
    with pytest.raises(FscilError, match="takes pixels from 0 to 1"):
        images.normalise(255 * pixels)


class NormalisesItsCrops(LoopTrainer):
    def augment(self, canvases, side, generator):
        return (standard_view(canvases, side, generator) - 0.45) / 0.22

    def train_base(self, training):
        self.fit(training, nn.Module(), lambda batch: training.network(batch.view()).mean())


def test_an_augmentation_that_normalises_is_refused(folder, cache):
    with pytest.raises(FscilError, match="an augmentation mustn't normalise"):
        run([Plain, NormalisesItsCrops, Nearest], dataset=folder, base=2, ways=2)
