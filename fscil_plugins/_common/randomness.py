"""The global random generators of torch, NumPy and Python, which layers and plugins draw from without being asked."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch


def seed_global_generators(seed: int, device: torch.device) -> None:
    """torch's get the next seed, so that they don't repeat the draws of a generator that has `seed` itself."""
    np.random.seed(seed % 2**32)
    random.seed(seed)
    torch.default_generator.manual_seed(seed + 1)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed + 1)


@contextlib.contextmanager
def restoring_global_generators(device: torch.device) -> Iterator[None]:
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
