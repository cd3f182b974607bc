"""Remembers which photos a model has learned, by a few bytes of each one's digest."""

from collections.abc import Sequence

import attrs
import torch
from loguru import logger
from torch import Tensor

from ..._common.errors import listing
from ..._data.items import Data, inputs_of, marks_of


def names_of(data: Data) -> list[str]:
    """Return what messages call each item."""
    inputs = inputs_of(data)
    return [f"row {item.name}" for item in data.items] if isinstance(inputs, Tensor) else [one.name for one in inputs]


@attrs.frozen(eq=False)
class LearnedPhotos:
    """The photos that a model has learned. A model of format 1 knows only those that were added since.

    Attributes:
        pairs: `[N, 2]`, each photo's mark and label, on the CPU.
    """

    pairs: Tensor = attrs.field(factory=lambda: torch.zeros(0, 2, dtype=torch.long, device="cpu"))

    def __len__(self) -> int:
        return len(self.pairs)

    def labels_by_mark(self) -> dict[int, int]:
        return dict(self.pairs.tolist())

    def with_photos(self, data: Data, classes: Sequence[str]) -> "LearnedPhotos":
        """Return these photos and those of `data`, whose names are all among `classes`. Warn of any that come twice."""
        label_of = {name: label for label, name in enumerate(classes)}
        new = [
            (mark, label_of[data.classes[item.label]]) for mark, item in zip(marks_of(data), data.items, strict=True)
        ]
        learned_before = self.labels_by_mark()
        first_labels = dict(learned_before)
        conflicts = []
        repeats = []
        for name, (mark, label) in zip(names_of(data), new, strict=True):
            first_label = first_labels.setdefault(mark, label)
            if first_label != label:
                conflicts.append(f"{name} ('{classes[first_label]}' and '{classes[label]}')")
            elif mark in learned_before:
                repeats.append(name)
        if conflicts:
            logger.warning("The same photo is under two labels: {}.", listing(conflicts))
        if repeats:
            logger.warning(
                "The model has learned these photos already, and now counts them twice: {}.", listing(repeats)
            )
        return LearnedPhotos(torch.cat([self.pairs, self.pairs.new_tensor(new)]))

    def without_class(self, label: int) -> "LearnedPhotos":
        kept = self.pairs[self.pairs[:, 1] != label]
        kept[:, 1] -= (kept[:, 1] > label).long()
        return LearnedPhotos(kept)
