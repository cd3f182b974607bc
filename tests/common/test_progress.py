import time

import pytest
import torch

from fscil_plugins import Images, Preprocessing
from fscil_plugins._common.progress import progress
from fscil_plugins._data.python_inputs import read_images
from helpers import digit_images


@pytest.mark.parametrize("first_step", [10, 600])
def test_a_redirected_log_gets_a_time_left_that_a_slow_start_does_not_spoil(first_step, log, monkeypatch):
    seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: seconds)
    with progress("Encoding", 10) as advance:
        for step in [first_step] + [10] * 9:
            seconds += step
            advance(1)
    rest = "done, and the rest takes about"
    expected = {
        10: [f"30% {rest} 0:01:10", f"60% {rest} 0:00:40", f"90% {rest} 0:00:10"],
        600: ["10% done", f"40% {rest} 0:01:00", f"70% {rest} 0:00:30"],
    }
    assert log == [f"Encoding: {line}\n" for line in expected[first_step]]


def test_a_plugin_that_goes_through_many_images_shows_the_time_left(log, monkeypatch):
    seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: seconds)
    images = Images(
        list(read_images(digit_images(0, 0, 6))), Preprocessing(size=8, resize=8), torch.device("cpu"), None
    )
    for _ in images.batches(2):
        seconds += 20
    assert log == ["Going through the images: 67% done, and the rest takes about 0:00:20\n"]
