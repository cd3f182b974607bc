"""The two ways to run a frozen network over pictures: eager torch, and ONNX Runtime on the CPU."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from loguru import logger
from torch import Tensor, nn

from .._hardware import Hardware
from .._images.batches import chunks, in_threads, to_device
from .._images.picture import DamagedImagesError, Picture
from .._images.preprocessing import Preprocessing, centre_crop, normalise

# Pixels in a batch. On the CPU, one 224-pixel image at a time stays in the processor's cache and is the fastest.
_BATCH_PIXELS = {"cpu": 224 * 224, "cuda": 256 * 224 * 224}

Batch = tuple[list[Picture], np.ndarray]


class Runtime:
    """Pictures that can't be read are passed over."""

    def __init__(self, how: Preprocessing, batch_pixels: int) -> None:
        self.how = how
        self.batch_size = max(1, batch_pixels // how.size**2)

    def _decode(self, pictures: list[Picture]) -> Batch:
        whole, crops = [], []
        for picture in pictures:
            with contextlib.suppress(DamagedImagesError):
                crops.append(centre_crop(picture.load(self.how.resize), self.how))
                whole.append(picture)
        return whole, np.array(crops, np.uint8).reshape(-1, self.how.size, self.how.size, 3)

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        """Batches of pictures with their features."""
        raise NotImplementedError


class Eager(Runtime):
    """Threads decode ahead of the network. On CUDA, a batch's features are fetched while the next is computed."""

    _PIECE = 16  # Pictures that a thread decodes at a time, so that all threads work on one large batch.

    def __init__(self, module: nn.Module, how: Preprocessing, hardware: Hardware) -> None:
        super().__init__(how, _BATCH_PIXELS[hardware.device.type] * (1 if hardware.device.type == "cuda" else 4))
        self.module, self.hardware = module, hardware

    def _forward(self, pixels: np.ndarray) -> Tensor:
        device, bf16 = self.hardware.device, self.hardware.precision == "bf16"
        while True:
            try:
                with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                    starts = range(0, len(pixels), self.batch_size)
                    images = (to_device(pixels[start : start + self.batch_size], device) for start in starts)
                    return torch.cat([self.module([normalise(batch, self.how)]) for batch in images]).float()
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
                logger.warning("Out of memory: going on with batches of {}", self.batch_size)

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        piece = min(self._PIECE, self.batch_size)
        waiting: list[tuple[list[Picture], Tensor]] = []
        for pieces in chunks(in_threads(self._decode, chunks(pictures, piece)), self.batch_size // piece):
            yield from ((done, features.cpu().numpy()) for done, features in waiting)
            whole = [picture for done, _ in pieces for picture in done]
            waiting = [(whole, self._forward(np.concatenate([pixels for _, pixels in pieces])))] if whole else []
        yield from ((done, features.cpu().numpy()) for done, features in waiting)


class Compiled(Runtime):
    """Each core decodes and encodes its own pictures, which beats sharing one image's operators between cores."""

    def __init__(self, graph: Path, how: Preprocessing, int8: bool) -> None:
        import onnxruntime

        # Dynamic quantisation scales a whole batch at once, so that images in one batch would affect each other.
        super().__init__(how, 0 if int8 else _BATCH_PIXELS["cpu"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _encode(self, pictures: list[Picture]) -> Batch:
        whole, pixels = self._decode(pictures)
        if not whole:
            return whole, pixels
        # NumPy, since torch's thread pool would spin on the cores that the other pictures need.
        mean, std = np.array([self.how.mean, self.how.std], np.float32)[..., None, None]
        images = (np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) / np.float32(255) - mean) / std
        return whole, self.session.run(None, {"images": images})[0]

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        return in_threads(self._encode, chunks(pictures, self.batch_size))
