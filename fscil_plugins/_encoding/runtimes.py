"""The two ways to run a frozen network over pictures: eager torch, and ONNX Runtime on the CPU."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from loguru import logger
from PIL import Image
from torch import Tensor, nn

from .._errors import FscilError
from .._hardware import Hardware
from .._images.picture import DamagedImagesError, Picture
from .._images.preprocessing import Preprocessing, centre_crop, centre_crop_on_device, normalise
from .._streams import chunks, in_threads

# Pixels in a batch. On the CPU, few images at a time stay in the processor's cache and are the fastest.
_BATCH_PIXELS = {"compiled": 224 * 224, "cpu": 4 * 224 * 224, "cuda": 256 * 224 * 224}

# Devices that resize images themselves, and the longest side that is worth sending to them.
_RESIZING_DEVICES = ("cuda",)
_LONGEST_SENT = 1024

Batch = tuple[list[Picture], np.ndarray]


class Runtime:
    """Pictures that can't be read are passed over."""

    def __init__(self, how: Preprocessing, batch_pixels: int) -> None:
        self.how = how
        self.batch_size = max(1, batch_pixels // how.size**2)

    def _readable(self, pictures: list[Picture]) -> Iterator[tuple[Picture, Image.Image]]:
        for picture in pictures:
            with contextlib.suppress(DamagedImagesError):
                yield picture, picture.load(self.how.resize)

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        """Batches of pictures with their features."""
        raise NotImplementedError


class Eager(Runtime):
    """Threads decode and pin the next batch while the device works on this one."""

    _PIECE = 16  # Pictures that a thread decodes at a time, so that all threads work on one large batch.

    def __init__(self, module: nn.Module, how: Preprocessing, hardware: Hardware) -> None:
        super().__init__(how, _BATCH_PIXELS[hardware.device.type])
        self.module, self.hardware = module, hardware
        self._resizes = hardware.device.type in _RESIZING_DEVICES and how.interpolation in ("bilinear", "bicubic")

    def _decode(self, pictures: list[Picture]) -> list[tuple[Picture, Tensor, bool]]:
        """Each picture's bytes, and whether the device is still to resize them."""
        decoded = []
        for picture, image in self._readable(pictures):
            whole = self._resizes and self.how.resize < min(image.size) and max(image.size) <= _LONGEST_SENT
            pixels = torch.from_numpy(np.array(image if whole else centre_crop(image, self.how)))
            decoded.append((picture, pixels.pin_memory() if self.hardware.device.type == "cuda" else pixels, whole))
        return decoded

    def _crop(self, pixels: Tensor, whole: bool) -> Tensor:
        pixels = pixels.to(self.hardware.device, non_blocking=True)
        return centre_crop_on_device(pixels, self.how) if whole else pixels

    def _forward(self, decoded: list[tuple[Picture, Tensor, bool]]) -> Tensor:
        device, bf16 = self.hardware.device, self.hardware.precision == "bf16"
        while True:
            try:
                crops = torch.stack([self._crop(pixels, whole) for _, pixels, whole in decoded]).permute(0, 3, 1, 2)
                with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                    return torch.cat(
                        [self.module([normalise(b, self.how)]) for b in crops.split(self.batch_size)]
                    ).float()
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise FscilError(
                        "One image doesn't fit the device's memory. Free some, or use --device cpu."
                    ) from error
                self.batch_size //= 2
                logger.warning("Out of memory: going on with batches of {}", self.batch_size)

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        piece = min(self._PIECE, self.batch_size)
        waiting: list[tuple[list[Picture], Tensor]] = []
        for pieces in chunks(in_threads(self._decode, chunks(pictures, piece)), self.batch_size // piece):
            yield from ((done, features.cpu().numpy()) for done, features in waiting)
            decoded = [one for done in pieces for one in done]
            waiting = [([picture for picture, _, _ in decoded], self._forward(decoded))] if decoded else []
        yield from ((done, features.cpu().numpy()) for done, features in waiting)


class Compiled(Runtime):
    """Each core decodes and encodes its own pictures, which beats sharing one image's operators between cores."""

    def __init__(self, graph: Path, how: Preprocessing, int8: bool) -> None:
        import onnxruntime

        # Dynamic quantisation scales a whole batch at once, so that images in one batch would affect each other.
        super().__init__(how, 0 if int8 else _BATCH_PIXELS["compiled"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _encode(self, pictures: list[Picture]) -> Batch:
        crops = {picture: centre_crop(image, self.how) for picture, image in self._readable(pictures)}
        if not crops:
            return [], np.empty(0)
        # NumPy, since torch's thread pool would spin on the cores that the other pictures need.
        mean, std = np.array([self.how.mean, self.how.std], np.float32)[..., None, None]
        images = (
            np.ascontiguousarray(np.stack(list(crops.values())).transpose(0, 3, 1, 2)) / np.float32(255) - mean
        ) / std
        return list(crops), self.session.run(None, {"images": images})[0]

    def run(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        return in_threads(self._encode, chunks(pictures, self.batch_size))
