"""The two ways to run a frozen network over images: eager torch, and ONNX Runtime on the CPU."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from loguru import logger
from PIL import Image
from torch import Tensor, nn

from ..._common.errors import FscilError
from ..._common.streams import chunks, map_in_threads
from ..._data.lazy_image import DamagedImagesError, LazyImage
from ..._data.preprocessing import Preprocessing, centre_crop, normalise
from ..hardware import Hardware

# The number of pixels per batch. On the CPU, small batches stay in the processor's cache and are the fastest.
_EAGER_BATCH_PIXELS = {"cpu": 4 * 224 * 224, "cuda": 256 * 224 * 224, "mps": 32 * 224 * 224}
_ONNX_BATCH_PIXELS = 224 * 224

# A thread decodes this many images at a time, so that all threads work on one large batch.
_IMAGES_PER_THREAD = 16

_LOG_ERRORS_ONLY = 3


@attrs.frozen(eq=False)
class EncodedBatch:
    """Some images with their features `[N, D]`."""

    images: list[LazyImage]
    features: np.ndarray


class Runtime:
    """Decodes, preprocesses and encodes images in batches. It skips images that can't be read."""

    def __init__(self, preprocessing: Preprocessing, batch_size: int) -> None:
        self.preprocessing = preprocessing
        self.batch_size = max(1, batch_size)

    def run(self, images: Sequence[LazyImage]) -> Iterator[EncodedBatch]:
        raise NotImplementedError

    def _decode_readable(self, images: list[LazyImage]) -> Iterator[tuple[LazyImage, Image.Image]]:
        for image in images:
            try:
                decoded = image.load(self.preprocessing.resize)
            except DamagedImagesError:
                continue
            yield image, decoded


@attrs.frozen(eq=False)
class _DecodedImage:
    """An image with the bytes `[H, W, 3]` of its crop."""

    image: LazyImage
    pixels: Tensor


class EagerRuntime(Runtime):
    """Runs the torch module itself. Threads decode the next batch while the device works on the current one."""

    def __init__(self, module: nn.Module, preprocessing: Preprocessing, hardware: Hardware) -> None:
        super().__init__(preprocessing, _EAGER_BATCH_PIXELS[hardware.name] // preprocessing.size**2)
        self.module = module
        self.hardware = hardware

    def run(self, images: Sequence[LazyImage]) -> Iterator[EncodedBatch]:
        # A batch's features are fetched only when the next batch is decoded, since fetching waits for the device.
        running: tuple[list[_DecodedImage], Tensor] | None = None
        for batch in self._decoded_batches(images):
            if running:
                yield self._fetch(*running)
            running = batch, self._encode_within_memory(batch, self.hardware)
        if running:
            yield self._fetch(*running)

    def _fetch(self, batch: list[_DecodedImage], features: Tensor) -> EncodedBatch:
        vectors = features.cpu().numpy()
        if self.hardware.precision == "fp16":  # It overflows at 65,504, which a rare image may reach.
            for row in np.flatnonzero(~np.isfinite(vectors).all(1)):
                # The image goes in twice, since a network that squeezes its output can't take a single one.
                vectors[row] = self._encode_within_memory([batch[row]] * 2, self.hardware.in_fp32())[0].cpu().numpy()
        return EncodedBatch([decoded.image for decoded in batch], vectors)

    def _decoded_batches(self, images: Sequence[LazyImage]) -> Iterator[list[_DecodedImage]]:
        piece_size = min(_IMAGES_PER_THREAD, self.batch_size)
        decoded_pieces = map_in_threads(self._decode, chunks(images, piece_size))
        for pieces in chunks(decoded_pieces, self.batch_size // piece_size):
            if batch := [decoded for piece in pieces for decoded in piece]:
                yield batch

    def _decode(self, images: list[LazyImage]) -> list[_DecodedImage]:
        """Images are resized here even for a card, whose resizing of one image at a time is several times slower."""
        return [
            _DecodedImage(image, torch.from_numpy(np.array(centre_crop(decoded, self.preprocessing))))
            for image, decoded in self._decode_readable(images)
        ]

    def _encode_within_memory(self, batch: list[_DecodedImage], hardware: Hardware) -> Tensor:
        """Encode a batch, and halve the batch size for as long as the device runs out of memory."""
        while True:
            try:
                return self._encode(batch, hardware)
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    message = "One image doesn't fit the device's memory. Free some, or use --device cpu."
                    raise FscilError(message) from error
                self.batch_size //= 2
                logger.warning("The device ran out of memory, so batches now have {} images", self.batch_size)

    def _encode(self, batch: list[_DecodedImage], hardware: Hardware) -> Tensor:
        sent = [decoded.pixels.to(hardware.name, non_blocking=hardware.name == "cuda") for decoded in batch]
        crops = torch.stack(sent).permute(0, 3, 1, 2)
        with torch.no_grad(), hardware.autocast():
            features = [self.module([normalise(part, self.preprocessing)]) for part in crops.split(self.batch_size)]
            return torch.cat(features).float()


class OnnxRuntime(Runtime):
    """Runs an exported graph. Each core decodes and encodes its own images, which beats sharing one between cores."""

    def __init__(self, graph: Path, preprocessing: Preprocessing, *, int8: bool) -> None:
        import onnxruntime

        # Dynamic quantisation scales a whole batch at once, so that images in one batch would affect each other.
        super().__init__(preprocessing, 1 if int8 else _ONNX_BATCH_PIXELS // preprocessing.size**2)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ERRORS_ONLY
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def run(self, images: Sequence[LazyImage]) -> Iterator[EncodedBatch]:
        return map_in_threads(self._encode, chunks(images, self.batch_size))

    def _encode(self, images: list[LazyImage]) -> EncodedBatch:
        crops = {image: centre_crop(decoded, self.preprocessing) for image, decoded in self._decode_readable(images)}
        if not crops:
            return EncodedBatch([], np.empty(0))
        (features,) = self.session.run(None, {"images": self._normalise(np.stack(list(crops.values())))})
        return EncodedBatch(list(crops), features)

    def _normalise(self, crops: np.ndarray) -> np.ndarray:
        """This uses NumPy, since torch's thread pool would spin on the cores that the other images need."""
        mean = np.array(self.preprocessing.mean, np.float32).reshape(3, 1, 1)
        std = np.array(self.preprocessing.std, np.float32).reshape(3, 1, 1)
        pixels = np.ascontiguousarray(crops.transpose(0, 3, 1, 2)) / np.float32(255)
        return (pixels - mean) / std
