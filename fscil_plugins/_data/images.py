"""Images as tensors, for trainers and for classifiers that change the backbone."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._common.progress import ProgressLines
from .._common.streams import chunks, map_in_threads
from .kept_crops import KeptCrops
from .lazy_image import DamagedImagesError, LazyImage, damaged_images_error
from .preprocessing import NormalisedImages, Pixels, Preprocessing, normalise, resample

_MOST_BYTES_IN_MEMORY = 2 * 2**30
_MOST_SHARE_OF_A_CARD = 0.25
_IMAGES_PER_THREAD = 64
_BYTES_PER_WRITE = 2**24

# Noise may take a few pixels a little past 0 or 1. Normalising takes a large share of them far past.
_MOST_DISTANCE_FROM_GREY = 0.75
_MOST_SHARE_PAST_IT = 0.1
_CALLS_CHECKED = 16  # A check waits for the device, and a loop that normalises twice does so from its first step.


@attrs.frozen(eq=False)
class Canvases:
    """Whole images, squashed into squares of one size, so that a batch of crops can be cut in one operation.

    Attributes:
        pixels: bytes `[N, S, S, 3]`. Up to 2 GiB, or a quarter of a card's memory, they are on the device. More stay
            in a temporary file.
        aspects: `[N]`, each original's width divided by its height, on the device.
        may_flip: whether crops of these images may be mirrored.
    """

    pixels: Tensor
    aspects: Tensor
    may_flip: bool = True

    def take(self, rows: Tensor) -> "Canvases":
        """Return some of the images, on the device."""
        pixels = self.pixels[rows.to(self.pixels.device)]
        return Canvases(pixels.to(self.aspects.device), self.aspects[rows], self.may_flip)


@attrs.frozen(eq=False)
class Images:
    """Some images, and the network that encodes them. Nothing is decoded or built until it is asked for.

    Attributes:
        preprocessing: the backbone's test transform.
    """

    _images: Sequence[LazyImage]
    preprocessing: Preprocessing
    _device: torch.device
    _copy_network: Callable[[], nn.Module]
    _crops: KeptCrops = attrs.field()
    _calls_to_normalise: Iterator[int] = attrs.field(factory=itertools.count, init=False)

    @_crops.default
    def _no_crops_yet(self) -> KeptCrops:
        return KeptCrops(self.preprocessing)

    def __len__(self) -> int:
        return len(self._images)

    def select(self, rows: Sequence[int]) -> "Images":
        """Return the images at these indices."""
        return attrs.evolve(self, images=[self._images[row] for row in rows])

    def network(self, state: Mapping[str, Tensor] | None = None) -> nn.Module:
        """Return a private copy of the backbone, in evaluation mode.

        It has the weights that its trainers have left so far, or those of the state dict if one is given.
        """
        network = self._copy_network()
        if state:
            network.load_state_dict(state)
        return network

    def normalise(self, pixels: Pixels) -> NormalisedImages:
        """Turn images `[N, 3, H, W]`, with values from 0 to 1, into the network's input.

        Images that are normalised already, as those of `batches` and `Batch.view` are, are refused.
        """
        if pixels.is_floating_point() and next(self._calls_to_normalise) < _CALLS_CHECKED:
            _require_pixels(pixels)
        return normalise(pixels, self.preprocessing)

    def batches(self, size: int = 128) -> Iterator[NormalisedImages]:
        """Yield the images in order, cropped as for a test and normalised, on the device. Up to 2 GiB stay decoded."""
        return (normalise(crops, self.preprocessing) for crops in self.pixel_batches(size))

    def pixel_batches(self, size: int = 128) -> Iterator[Pixels]:
        """Yield the same crops as `batches` does, but with values from 0 to 1."""
        lines = ProgressLines("Going through the images", len(self))  # The caller may have a bar of its own.
        for crops in map_in_threads(self._crops.stacked, chunks(self._images, size)):
            pixels = torch.from_numpy(crops)
            if self._device.type == "cuda":
                pixels = pixels.pin_memory()
            yield pixels.to(self._device, non_blocking=True).permute(0, 3, 1, 2) / 255
            lines.advance(len(crops))

    def canvases(self) -> Canvases:
        """Decode every image once, for augmentation."""
        side = self.preprocessing.resize
        shape = (len(self), side, side, 3)
        size = math.prod(shape)
        pixels = np.empty(shape, np.uint8) if size <= _MOST_BYTES_IN_MEMORY else _array_on_disk(shape)
        aspects = torch.from_numpy(self._decode_into(pixels)).to(self._device)
        device = self._device if size <= _room_on(self._device) else "cpu"
        return Canvases(torch.from_numpy(pixels).to(device), aspects, self.preprocessing.may_flip)

    def _decode_into(self, pixels: np.ndarray) -> np.ndarray:
        """Fill `pixels` with the squashed images, and return their aspect ratios."""
        side = self.preprocessing.resize
        aspects = np.ones(len(self), np.float32)

        def decode_rows(rows: list[int]) -> list[str]:
            problems = []
            for row in rows:
                try:
                    image = self._images[row].load(side)
                except DamagedImagesError as error:
                    problems.append(str(error))
                    continue
                pixels[row] = resample(image, side, side, self.preprocessing)
                aspects[row] = image.width / image.height
            return problems

        all_problems = []
        for problems in map_in_threads(decode_rows, chunks(range(len(self)), _IMAGES_PER_THREAD)):
            all_problems += problems
        if all_problems:
            raise damaged_images_error(all_problems)
        return aspects


def _require_pixels(values: Tensor) -> None:
    is_far = (values.detach() - 0.5).abs() > _MOST_DISTANCE_FROM_GREY
    if is_far.float().mean() > _MOST_SHARE_PAST_IT:
        raise FscilError(
            f"`normalise` takes pixels from 0 to 1, and got values from {values.min():.1f} to {values.max():.1f}. "
            "`images.batches()` and `batch.view()` are normalised already, and an augmentation mustn't normalise. "
            "For pixels, take `images.pixel_batches()` or `batch.pixels()`."
        )


def _room_on(device: torch.device) -> float:
    """Return how many bytes of images may stay on the device. With more, each step waits for its own."""
    if device.type != "cuda":
        return _MOST_BYTES_IN_MEMORY
    return max(_MOST_BYTES_IN_MEMORY, _MOST_SHARE_OF_A_CARD * torch.cuda.get_device_properties(device).total_memory)


def _array_on_disk(shape: tuple[int, ...]) -> np.ndarray:
    """Return an array of bytes in a nameless file of the cache, which disappears with the array."""
    size = math.prod(shape)
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            # Writing to a mapped file's holes on a full disk would kill the process, so all its bytes are taken first.
            for start in range(0, size, _BYTES_PER_WRITE):
                file.write(bytes(min(_BYTES_PER_WRITE, size - start)))
            file.flush()
            return np.memmap(file, np.uint8, "r+", shape=shape)
    except OSError as error:
        raise FscilError(
            f"The decoded training images need {size / 1e9:.1f} GB in {cache_folder()}: {error.strerror}. Free some "
            "space, or move the cache with FSCIL_CACHE."
        ) from error
