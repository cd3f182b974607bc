import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from fscil_plugins import Preprocessing
from fscil_plugins._data.preprocessing import centre_crop, normalise
from helpers import PHOTO


@pytest.mark.parametrize("size", [(640, 427), (301, 555), (50, 40), (2000, 9)])
def test_the_test_transform_is_torchvisions(size):
    image, transform = PHOTO.resize(size), Preprocessing()
    steps = transforms.Resize(256, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(224)
    expected = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(transform.mean, transform.std)])(
        image
    )
    found = normalise(torch.tensor(centre_crop(image, transform)).permute(2, 0, 1)[None], transform)[0]
    assert (found - expected).abs().max() < 1e-5


def test_a_thin_strip_is_cropped_at_its_centre():
    strip = Image.new("RGB", (1_000_000, 1))
    strip.paste("red", (499_990, 0, 500_010, 1))
    assert (centre_crop(strip, Preprocessing()) == (255, 0, 0)).all()


@pytest.mark.parametrize(("size", "is_whole"), [((32, 32), True), ((224, 100), True), ((225, 225), False)])
def test_an_image_that_fits_within_the_crop_can_be_kept_whole(size, is_whole):
    image = PHOTO.resize(size)
    expected = image.resize((224, 224), Image.Resampling.BICUBIC) if is_whole else centre_crop(image, Preprocessing())
    assert (centre_crop(image, Preprocessing(whole_if_small=True)) == np.asarray(expected)).all()
