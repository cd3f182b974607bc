"""Measures encoding and training beside the plain loops. Neither side's warm-up or compiling is timed."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from .._benchmark.cost import now
from .._common import defaults
from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._data.lazy_image import LazyImage
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from . import plain_loops
from .comparing import after_each_step
from .generated import SmallTransformer, engine_of, write_photos

# A card gets enough work to show its pace, and a training that is long enough to be captured as a graph.
_PHOTOS = {"cpu": 128, "mps": 512, "cuda": 4096}
_WARM_UP_PHOTOS = {"cpu": 8, "mps": 64, "cuda": 256}
_TRAINING_IMAGES = {"cpu": 2560, "cuda": 30_000}
_OUR_EPOCHS = {"cpu": 3, "cuda": 20}
_PLAIN_EPOCHS = 3
_CLASSES = 60
_NOISE = 64
_MOST_LOSS = 0.75 * math.log(_CLASSES)  # A network that guesses has the whole logarithm.


@attrs.frozen
class Rates:
    """The images per second of fscil and of the plain loop, on some work."""

    work: str
    fscil: float
    plain: float

    def __str__(self) -> str:
        ratio = self.fscil / self.plain
        return f"{self.work}: {self.fscil:,.1f} images/s, {ratio:.2f} times the plain loop's {self.plain:,.1f}"

    def as_json(self) -> dict[str, object]:
        return attrs.asdict(self) | {"ratio": self.fscil / self.plain}


def encoding(hardware: Hardware) -> Rates:
    files = write_photos(cache_folder(), _PHOTOS[hardware.name])
    engine = engine_of([SmallTransformer], hardware)
    _, plain_rate = encode_plainly(engine, files)
    _, our_rate = encode_with(engine, files)
    return Rates(f"encoding {len(files):,} JPEG files with a ViT-S/14", our_rate, plain_rate)


def encode_plainly(engine: Engine, files: Sequence[Path]) -> tuple[Tensor, float]:
    """Return the plain loop's features from an engine's network, and its images per second."""
    device = torch.device(engine.hardware.name)
    network = _plain_network(engine).to(device).eval()
    return _timed_encoding(lambda some: plain_loops.encode(network, some, device), files, engine.hardware)


def encode_with(engine: Engine, files: Sequence[Path]) -> tuple[Tensor, float]:
    """Return an engine's features, and its images per second."""
    (encoder,) = engine.encoders
    if encoder.way.takes_graphs:
        _ = encoder.way.compiled  # A job of a real size is compiled.

    def encode(some: Sequence[Path]) -> Tensor:
        return engine.encode([LazyImage(file, file.name) for file in some], cache=False).by_branch[0].cpu()

    return _timed_encoding(encode, files, engine.hardware)


def _timed_encoding(
    encode: Callable[[Sequence[Path]], Tensor], files: Sequence[Path], hardware: Hardware
) -> tuple[Tensor, float]:
    encode(files[: _WARM_UP_PHOTOS[hardware.name]])
    started = time.perf_counter()
    features = encode(files)
    return features, len(files) / (time.perf_counter() - started)


def _plain_network(engine: Engine) -> nn.Module:
    (branch,) = engine.branches
    return branch.backbone.plugin.build(branch.weights, branch.preprocessing.size)


def training(hardware: Hardware) -> Rates:
    """The plain loop goes first, since fscil's training changes the process's allocator."""
    device, trainer = hardware.device, defaults.CHECK_TRAINER
    count, epochs = _TRAINING_IMAGES[device.type], _OUR_EPOCHS[device.type]
    random = np.random.default_rng(0)
    labels = [row % _CLASSES for row in range(count)]
    colours = random.integers(256 - _NOISE, size=(_CLASSES, 1, 1, 3), dtype=np.uint8)
    arrays = list(colours[labels] + random.integers(_NOISE, size=(count, 32, 32, 3), dtype=np.uint8))
    options = {f"{trainer}.epochs": epochs, f"{trainer}.batch_size": plain_loops.TRAINING_BATCH}
    engine = engine_of(f"{defaults.CHECK_BACKBONE},{trainer}", hardware, options)

    head = nn.Linear(engine.branches[0].weights.dimensions, _CLASSES, bias=False)
    model = nn.Sequential(_plain_network(engine), head).to(device)
    plain_rate = _pace_of(lambda: plain_loops.train(model, arrays, labels, _PLAIN_EPOCHS, device), count, device)
    images = [LazyImage(array, "a noisy colour") for array in arrays]
    our_rate = _pace_of(lambda: engine.train(images, labels, list(map(str, range(_CLASSES)))), count, device)

    # On a card, no other check trains a captured network in the chosen precision.
    last_loss = engine.networks[0].curves[trainer][-1]["loss"]
    if last_loss > _MOST_LOSS:
        raise FscilError(f"The training learned too little for its pace to count: its last loss is {last_loss:.2f}.")
    return Rates(f"training a ResNet-20 on {count:,} images", our_rate, plain_rate)


def _pace_of(train: Callable[[], None], images: int, device: torch.device) -> float:
    """Return a training's images per second, from the end of its first epoch to the end of its last."""
    steps_per_epoch = math.ceil(images / plain_loops.TRAINING_BATCH)
    ends_of_epochs = []

    def note_end_of_epoch(step: int) -> None:
        if step % steps_per_epoch == 0:
            ends_of_epochs.append(now(device))

    with after_each_step(note_end_of_epoch):
        train()
    return images * (len(ends_of_epochs) - 1) / (ends_of_epochs[-1] - ends_of_epochs[0])
