"""A pass over some images decodes only those that no earlier pass has."""

import collections
import gc

import pytest
import torch

from fscil_plugins import Images, Preprocessing, fit, hookimpl, run
from fscil_plugins._data import kept_crops
from fscil_plugins._data.python_inputs import read_images
from helpers import Nearest, Pixels, digit_images
from internals import engine_of


@pytest.fixture
def decoded(monkeypatch):
    """How often each image has been decoded for a plugin."""
    counts = collections.Counter()
    centre_crop = kept_crops.centre_crop

    def counting(image, preprocessing):
        counts[image.tobytes()] += 1
        return centre_crop(image, preprocessing)

    monkeypatch.setattr(kept_crops, "centre_crop", counting)
    return counts


class LooksAtImages(Nearest):
    needs = ("images",)

    @hookimpl
    def predict(self, queries):
        assert len(torch.cat(list(queries.images.batches()))) == len(queries.features)
        return super().predict(queries)


@pytest.mark.parametrize(("room", "expected"), [(10, [1] * 6), (4, [1, 1, 1, 1, 2, 3])])
def test_crops_are_kept_as_far_as_they_fit(room, expected, decoded, monkeypatch):
    monkeypatch.setattr(kept_crops, "_MOST_BYTES", room * 8 * 8 * 3)
    digits = list(read_images(digit_images(0, 0, 6)))
    images = Images(digits, Preprocessing(size=8, resize=8), torch.device("cpu"), None)
    (first,) = images.batches()
    expected_pixels = first.clone()
    first.zero_()
    assert torch.equal(*images.batches(), expected_pixels)
    assert torch.equal(*images.select([5, 0]).batches(), expected_pixels[[5, 0]])
    assert list(decoded.values()) == expected


def test_later_sessions_decode_no_test_image_again(folder, decoded):
    run([Pixels, LooksAtImages], dataset=folder, base=4, ways=1)
    assert list(decoded.values()) == [1] * 36


def test_a_model_keeps_no_photo_that_it_was_asked_about(folder):
    model = fit(folder, [Pixels, LooksAtImages])
    model.predict(folder / "test")
    gc.collect()
    assert not engine_of(model).networks[0]._crops._crops
