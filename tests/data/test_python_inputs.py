import numpy as np
import pytest
import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from fscil_plugins import FscilError, fit, run
from helpers import Pixels, digit_images, probabilities


def test_every_form_of_input_gives_the_same_model(folder):
    images = {f"digit {digit}": digit_images(digit, 0, 12) for digit in range(6)}
    flat = [image for of_class in images.values() for image in of_class]
    labels = [name for name in images for _ in range(12)]
    forms = [
        images,
        {name: folder / "train" / name for name in images},
        (torch.stack([pil_to_tensor(image) for image in flat]), labels),
        ([np.asarray(image.convert("RGB")) for image in flat], labels),
        ImageFolder(folder / "train", to_tensor),
    ]
    expected = probabilities(fit(folder, [Pixels, "ncm"]), folder / "test/digit 3")
    for form in forms:
        assert probabilities(fit(form, [Pixels, "ncm"]), digit_images(3, 12, 18)) == expected
    result = run([Pixels, "np"], dataset=(images, ImageFolder(folder / "test")), base=4, ways=2)
    assert result["summary"]["last"]["mean"] > 70


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"only": digit_images(0, 0, 3)}, "at least two classes"),
        ({"a": [], "b": digit_images(0, 0, 1)}, "no images: a"),
        ((digit_images(0, 0, 3), [0, 1]), "3 images and 2 labels"),
        ((torch.randn(2, 3, 8, 8), [0, 1]), "Don't normalise"),
        ({"a": "absent.jpg", "b": "absent.jpg"}, "no file or folder absent.jpg"),
        (42, "not a int"),
    ],
)
def test_faulty_training_data_is_named(data, message):
    with pytest.raises(FscilError, match=message):
        fit(data, [Pixels, "np"])
