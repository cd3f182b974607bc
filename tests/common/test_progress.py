import time

import torch

from fscil_plugins import Images, Preprocessing
from fscil_plugins._common.progress import progress
from fscil_plugins._data.python_inputs import read_images
from helpers import digit_images


def test_a_redirected_log_gets_the_time_left_twice_a_minute(log, monkeypatch):
    seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: seconds)
    with progress("Encoding", 10) as advance:
        for _ in range(10):
            seconds += 10
            advance(1)
    assert [line.strip() for line in log] == [
        "Encoding: 30% done, 0:01:10 left",
        "Encoding: 60% done, 0:00:40 left",
        "Encoding: 90% done, 0:00:10 left",
    ]


def test_a_plugin_that_goes_through_many_images_shows_the_time_left(log, monkeypatch):
    seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: seconds)
    images = Images(
        list(read_images(digit_images(0, 0, 4))), Preprocessing(size=8, resize=8), torch.device("cpu"), None
    )
    for _ in images.batches(2):
        seconds += 40
    assert log == ["Going through the images: 50% done, 0:00:40 left\n"]
