import functools

import pytest
from safetensors.torch import load_file


@pytest.fixture(scope="session")
def real(data):
    """A function that gives the training and the test features of a file's first 100 classes, each by class."""

    @functools.cache
    def read(name):
        tensors = load_file(data / f"features/{name}.safetensors")
        return [
            [tensors[f"{part}.features"][tensors[f"{part}.labels"] == label].float() for label in range(100)]
            for part in ("train", "test")
        ]

    return read
