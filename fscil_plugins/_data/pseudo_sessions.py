"""Pseudo-sessions, in which some base classes play novel ones and some training images play test images.

`--validate` makes its protocol from one, and a classifier may draw some to choose its own settings.
"""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

_BASE_CLASS_SHARE = 0.6

# One of this many images of a class becomes a query.
IMAGES_PER_QUERY = 3


@attrs.frozen(eq=False)
class PseudoSession:
    """A small benchmark that is made of base training images. Its lists have one entry per class, in random order.

    Attributes:
        pools: the rows that each class may train on, in random order.
        queries: the rows that each class is tested on, which are a third of its rows.
        base_classes: the number of classes that play base classes. They are the first 60%.
    """

    pools: list[Tensor]
    queries: list[Tensor]
    base_classes: int

    def training_rows(self, shots: int) -> list[Tensor]:
        """Return the rows that each class trains on: a base class its whole pool, and a novel class `shots` of it."""
        return self.pools[: self.base_classes] + [pool[:shots] for pool in self.pools[self.base_classes :]]


def draw_pseudo_session(
    rows_by_class: Sequence[Tensor],
    generator: torch.Generator,
    *,
    max_classes: int | None = None,
    max_images: int | None = None,
) -> PseudoSession:
    """Draw a `PseudoSession`, on which a classifier can choose its settings without any test data.

    Args:
        rows_by_class: the indices of each base class's training images, on the generator's device. Each class needs
            at least three.
        generator: the source of randomness, such as `session.generator`.
        max_classes: use at most this many classes.
        max_images: use at most this many images of each class.
    """

    def permutation(count: int) -> Tensor:
        return torch.randperm(count, generator=generator, device=generator.device)

    pools = []
    queries = []
    for label in permutation(len(rows_by_class))[:max_classes].tolist():
        rows = rows_by_class[label]
        shuffled = rows[permutation(len(rows))[:max_images]]
        query_count = len(shuffled) // IMAGES_PER_QUERY
        queries.append(shuffled[:query_count])
        pools.append(shuffled[query_count:])
    return PseudoSession(pools, queries, base_classes=round(_BASE_CLASS_SHARE * len(pools)))
