"""The features of some items, as the backbones gave them."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from .._data.lazy_image import LazyImage


@attrs.frozen(eq=False)
class Features:
    """The raw features of some items, from which the engine makes each classifier's input.

    Attributes:
        by_branch: one tensor `[N, D]` per branch. Items that came as features have a single tensor.
        images: the items' images. There are none if the items came as features.
        parts: for items that came as the joined features of several backbones, the number of columns of each.
    """

    by_branch: Sequence[Tensor]
    images: Sequence[LazyImage] = ()
    parts: tuple[int, ...] = ()

    def select(self, rows: Sequence[int]) -> "Features":
        """Return a copy of some rows. A view would lead a classifier from these items to all the others."""
        index = torch.tensor(rows, dtype=torch.long, device=self.by_branch[0].device)
        images = [self.images[row] for row in rows] if self.images else ()
        return Features([tensor[index] for tensor in self.by_branch], images, self.parts)
