"""The features of class names, as an engine holds them."""

from collections.abc import Mapping, Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from .._common.errors import FscilError
from .._data.items import Data


@attrs.frozen(eq=False)
class NameFeatures:
    """The features of some class names, on the CPU.

    Attributes:
        by_name: for each name, one vector per branch. That of a branch without a text side is empty. Names that came
            with the items' features have a single vector.
    """

    by_name: Mapping[str, Sequence[Tensor]] = attrs.field(factory=dict)

    @classmethod
    def from_rows(cls, names: Sequence[str], by_branch: Sequence[Tensor]) -> "NameFeatures":
        """`by_branch` has a row for each name. Without any tensor, no name has features."""
        return cls({name: [rows[row].cpu() for rows in by_branch] for row, name in enumerate(names) if by_branch})

    @classmethod
    def of(cls, data: Data) -> "NameFeatures":
        """Return those that came with a data set."""
        return cls.from_rows(data.classes, [] if data.name_features is None else [data.name_features])

    def joined(self, other: "NameFeatures") -> "NameFeatures":
        """Return these with the other's new names."""
        return NameFeatures({**other.by_name, **self.by_name})

    def rows(self, names: Sequence[str]) -> list[Tensor]:
        """Return a tensor for each branch, with a row for each of these names."""
        return [torch.stack(vectors) for vectors in zip(*(self.by_name[name] for name in names), strict=True)]

    def in_columns(self, names: Sequence[str], widths: Mapping[int, int]) -> Tensor:
        """Return unit vectors `[names, D]` in the columns of some branches, whose widths are given by their indices."""
        rows = self.rows(names)
        for index, width in widths.items():
            if rows[index].shape[1] not in (0, width):
                raise FscilError(
                    f"A trainer or a wrapper has changed a backbone's features to {width} dimensions, so they can't be "
                    f"compared with the {rows[index].shape[1]} of its text side. Leave it out."
                )
        parts = [F.pad(rows[index], (0, width - rows[index].shape[1])) for index, width in widths.items()]
        return F.normalize(torch.cat(parts, dim=1), dim=1)
