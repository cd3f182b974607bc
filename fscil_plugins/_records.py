"""What hooks receive. No record leads back to the engine, to test labels or to another session."""

from collections.abc import Mapping
from pathlib import Path

import attrs
import torch
from torch import Tensor, nn

from ._images.batches import Images
from ._tensors import load_if_whole, save_tensors


@attrs.frozen(eq=False, kw_only=True)
class Session:
    """One session's training data.

    Attributes:
        features: `[N, D]`, float32.
        labels: `[N]`, from `known` to `classes - 1`. Each occurs at least once.
        known: how many classes there were before this session.
        classes: how many there are with it.
        parts: the width of each backbone's share of `features`.
        exports: the learned state of the backbone's trainer, where there is one backbone.
        images: the images and their network, for a classifier that `needs` "images".
        device: where the tensors are, and where new ones belong.
        generator: this instance's randomness for this session, on `device`.
    """

    features: Tensor
    labels: Tensor
    known: int
    classes: int
    parts: tuple[int, ...]
    exports: Mapping[str, Tensor]
    images: Images | None
    device: torch.device
    generator: torch.Generator

    def class_counts(self) -> Tensor:
        """`[classes - known]`: each new class's number of images."""
        return torch.bincount(self.labels - self.known, minlength=self.classes - self.known)

    def by_class(self, values: Tensor | None = None) -> tuple[Tensor, ...]:
        """The rows of `values` (by default the features) of each new class."""
        values = self.features if values is None else values
        return values[self.labels.argsort(stable=True)].split(self.class_counts().tolist())

    def class_means(self, values: Tensor | None = None) -> Tensor:
        """`[classes - known, D]`: the mean of `values` (by default the features) in each new class."""
        return torch.stack([rows.mean(0) for rows in self.by_class(values)])


@attrs.frozen(eq=False, kw_only=True)
class Queries:
    """Images to classify.

    Attributes:
        features: `[N, D]`, float32.
        images: the images and their network, for a classifier that `needs` "images".
        device: where the tensors are, and where new ones belong.
    """

    features: Tensor
    images: Images | None
    device: torch.device


@attrs.frozen
class Checkpoints:
    """Where one training recipe keeps its progress until it ends."""

    _folder: Path

    def save(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """Replace a checkpoint atomically."""
        save_tensors(self._folder / f"{name}.safetensors", tensors)

    def load(self, name: str) -> dict[str, Tensor] | None:
        """A checkpoint's tensors on the CPU, or None if there is no whole one."""
        return load_if_whole(self._folder / f"{name}.safetensors")


@attrs.frozen(eq=False, kw_only=True)
class Training:
    """The base session, for a trainer.

    Attributes:
        network: the backbone, on `device`, to be trained in place.
        dimensions: the width of its features.
        images: the base training images.
        labels: `[N]`, from 0 to `classes - 1`.
        classes: the number of base classes.
        checkpoints: a store that survives a kill.
        bf16: whether to compute in bfloat16.
        device: where the tensors are, and where new ones belong.
        generator: this instance's randomness, on `device`.
    """

    network: nn.Module
    dimensions: int
    images: Images
    labels: Tensor
    classes: int
    checkpoints: Checkpoints
    bf16: bool
    device: torch.device
    generator: torch.Generator
