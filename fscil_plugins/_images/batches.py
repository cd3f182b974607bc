"""Images as tensors, for trainers and for classifiers that change the backbone."""

import collections
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from .._files import cache_folder
from .._streams import chunks, in_threads
from .picture import DamagedImagesError, Picture, damaged
from .preprocessing import Preprocessing, centre_crop, normalise, resample

_RESIDENT_BYTES = 2 * 2**30


def _to_device(pixels: np.ndarray, device: torch.device) -> Tensor:
    """Bytes `[N, H, W, 3]` as a channels-last tensor `[N, 3, H, W]`."""
    tensor = torch.from_numpy(pixels)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True).permute(0, 3, 1, 2)


@attrs.frozen(eq=False)
class Canvases:
    """Whole images squashed into squares of one size, from which a batch of crops is cut in one operation.

    Attributes:
        pixels: bytes `[N, S, S, 3]`. On the device up to 2 GiB, and beyond that in a temporary file.
        aspects: `[N]`, each original's width over its height, on the device.
    """

    pixels: Tensor
    aspects: Tensor

    def take(self, rows: Tensor) -> "Canvases":
        """Some of the images, on the device."""
        return Canvases(self.pixels[rows.to(self.pixels.device)].to(self.aspects.device), self.aspects[rows])


@attrs.frozen(eq=False)
class Images:
    """Some images, and the network that encodes them. Nothing is decoded or built until it is asked for.

    Attributes:
        preprocessing: the backbone's test transform.
    """

    _pictures: Sequence[Picture]
    preprocessing: Preprocessing
    _device: torch.device
    _copy_network: Callable[[], nn.Module]

    def __len__(self) -> int:
        return len(self._pictures)

    def network(self, state: Mapping[str, Tensor] | None = None) -> nn.Module:
        """A private copy of the backbone in evaluation mode: as the base session left it, or with this state dict."""
        network = self._copy_network()
        if state:
            network.load_state_dict(state)
        return network

    def normalise(self, pixels: Tensor) -> Tensor:
        """Images `[N, 3, H, W]` from 0 to 1, in the form that the network takes."""
        return normalise(pixels, self.preprocessing)

    def batches(self, size: int = 128) -> Iterator[Tensor]:
        """The images in order, under the test transform, on the device."""
        how = self.preprocessing

        def load(pictures: list[Picture]) -> np.ndarray:
            return np.stack([centre_crop(picture.load(how.resize), how) for picture in pictures])

        for pixels in in_threads(load, chunks(self._pictures, size)):
            yield self.normalise(_to_device(pixels, self._device))

    def canvases(self) -> Canvases:
        """Decode every image once, for augmentation."""
        side = self.preprocessing.resize
        shape = (len(self), side, side, 3)
        resident = np.prod(shape) <= _RESIDENT_BYTES
        if resident:
            pixels = np.empty(shape, np.uint8)
        else:
            cache_folder().mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=cache_folder()) as file:
                pixels = np.memmap(file, np.uint8, "w+", shape=shape)
        aspects, problems = np.ones(len(self), np.float32), []

        def load(rows: list[int]) -> None:
            for row in rows:
                try:
                    image = self._pictures[row].load(side)
                    pixels[row], aspects[row] = (
                        resample(image, side, side, self.preprocessing),
                        image.width / image.height,
                    )
                except DamagedImagesError as error:
                    problems.append(str(error))

        collections.deque(in_threads(load, chunks(range(len(self)), 64)), maxlen=0)
        if problems:
            raise damaged(problems)
        stored = torch.from_numpy(pixels)
        return Canvases(stored.to(self._device) if resident else stored, torch.from_numpy(aspects).to(self._device))
