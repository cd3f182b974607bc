"""What a new class's photos look like to the model, beside the classes that it knows."""

from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

_NEAREST = 3

# A photo is out of place if it is under half as like the others as they are like each other. With DINOv2 on base
# training images of Flowers102, that flags 97% of sets of five with a stray photo, and 1% of clean ones.
_OUT_OF_PLACE = 0.5


@attrs.frozen
class Review:
    """A report on the photos of one added class. Likenesses are cosines between features.

    Attributes:
        name: the class.
        photos: how many photos were added.
        agreement: their mean likeness to each other. None for one photo.
        typical_agreement: the median of that over the classes known before.
        odd_one: the photo least like the others. None for fewer than three.
        out_of_place: whether that photo differs enough to deserve a look.
        nearest: pairs of known class and likeness, the nearest first.
    """

    name: str
    photos: int
    agreement: float | None
    typical_agreement: float | None
    odd_one: str | None
    out_of_place: bool
    nearest: tuple[tuple[str, float], ...]

    def __str__(self) -> str:
        lines = [f"{self.name}: {self.photos} photo{'s' * (self.photos > 1)}"]
        if self.agreement is not None:
            typical = "" if self.typical_agreement is None else f" (known classes: {self.typical_agreement:.2f})"
            lines.append(f"  agreement with each other: {self.agreement:.2f}{typical}")
        if self.odd_one:
            lines.append(f"  {'looks out of place' if self.out_of_place else 'least typical'}: {self.odd_one}")
        lines.append("  nearest known classes: " + ", ".join(f"{name} ({value:.2f})" for name, value in self.nearest))
        return "\n".join(lines)


def _agreement(centroids: Tensor, counts: Tensor | int) -> Tensor:
    """The mean cosine between different members of a class follows from the length of their unit vectors' mean."""
    return (counts * centroids.square().sum(-1) - 1) / (counts - 1)


def review(
    name: str, photos: Sequence[str], units: Tensor, known: Sequence[str], centroids: Tensor, counts: Tensor
) -> Review:
    """`units` are the photos' unit features, and `centroids` the means of the known classes' unit features."""
    count, centroid = len(units), units.mean(0)
    likeness = F.cosine_similarity(centroids, centroid[None]).tolist()
    nearest = sorted((pair for pair in zip(known, likeness, strict=True) if pair[0] != name), key=lambda pair: -pair[1])
    odd_one, out_of_place = None, False
    if count >= 3:
        to_others = (count * units @ centroid - 1) / (count - 1)
        odd = int(to_others.argmin())
        among_others = _agreement(torch.cat([units[:odd], units[odd + 1 :]]).mean(0), count - 1)
        odd_one, out_of_place = photos[odd], bool(to_others[odd] < _OUT_OF_PLACE * among_others)
    typical = _agreement(centroids, counts)[counts > 1]
    return Review(
        name=name,
        photos=count,
        agreement=float(_agreement(centroid, count)) if count > 1 else None,
        typical_agreement=float(typical.median()) if len(typical) else None,
        odd_one=odd_one,
        out_of_place=out_of_place,
        nearest=tuple(nearest[:_NEAREST]),
    )
