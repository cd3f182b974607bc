"""Small tensor functions that several plugins share."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Divisors are clamped to this value, so that all-zero features give finite results.
SMALLEST_DIVISOR = 1e-12


def unit(vectors: Tensor) -> Tensor:
    """Scale each vector along the last dimension to unit length."""
    return F.normalize(vectors, dim=-1)


def cosines(left: Tensor, right: Tensor) -> Tensor:
    """Return the cosines `[N, M]` between the rows of `left` and the rows of `right`."""
    return unit(left) @ unit(right).T


def append(old: Tensor | None, new: Tensor) -> Tensor:
    """Return the old rows followed by the new ones. `old` is None for a learned field that has not been set yet."""
    if old is None:
        return new
    return torch.cat([old, new])


def without(rows: Tensor, index: int) -> Tensor:
    """Return all rows except the one at this index."""
    return torch.cat([rows[:index], rows[index + 1 :]])
