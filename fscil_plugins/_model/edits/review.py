"""Says how the photos of an added class look to the model, beside the classes that it knows."""

from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from loguru import logger
from torch import Tensor

from ..._common.errors import listing
from ..calibrating.familiarity import unit_features
from ..given_photos import Given
from ..state import ModelState
from ..table import Table

_NEAREST_SHOWN = 3
_LEAST_PHOTOS_FOR_AN_ODD_ONE = 3

# A photo is out of place if its similarity to the typical ones is under this share of their similarity to each other.
_OUT_OF_PLACE_SHARE = 0.5

# On a scale from 0 for the other classes' photos to 1 for a class's own, more shots for it should lie above this.
_LEAST_LIKENESS = 0.35


@attrs.frozen
class Review:
    """A report on the photos of one added class. Similarities are cosines between features.

    Attributes:
        name: the class.
        photos: the number of photos that were added.
        agreement: their mean similarity to each other, or None for one photo.
        typical_agreement: the median agreement of the classes that were known before.
        odd_one: the photo that is least similar to the others, or None for fewer than three photos.
        out_of_place: whether that photo differs enough to deserve a look.
        nearest: pairs of a known class and its similarity, with the nearest first.
        unlike_the_class: whether the photos are more shots for a known class, and seem to show something else.
        doubtful: every photo that looks out of place, as a pair of its position in the call's data and its name.
    """

    name: str
    photos: int
    agreement: float | None
    typical_agreement: float | None
    odd_one: str | None
    out_of_place: bool
    nearest: tuple[tuple[str, float], ...]
    unlike_the_class: bool = False
    doubtful: tuple[tuple[int, str], ...] = ()

    def __str__(self) -> str:
        noun = "photo" if self.photos == 1 else "photos"
        lines = [f"{self.name}: {self.photos} {noun}"]
        if self.agreement is not None:
            typical = "" if self.typical_agreement is None else f" (known classes: {self.typical_agreement:.2f})"
            lines.append(f"  agreement with each other: {self.agreement:.2f}{typical}")
        lines += [f"  looks out of place: {name}" for _, name in self.doubtful]
        if self.odd_one and not self.doubtful:
            lines.append(f"  least typical: {self.odd_one}")
        if self.unlike_the_class:
            lines.append("  they look unlike the photos that the class has already")
        nearest = ", ".join(f"{name} ({similarity:.2f})" for name, similarity in self.nearest)
        lines.append(f"  nearest known classes: {nearest}")
        return "\n".join(lines)


def review_classes(state: ModelState, given: Given, encoded: Table) -> list[Review]:
    """Review the given photos, class by class. `encoded` is their table with its features."""
    assert encoded.features
    vectors, means = unit_features(state.engine, encoded.features), state.class_means()
    counts = means.new_tensor(state.table.counts)
    photos = list(zip(given.items.tolist(), given.names, strict=True))
    reviews = [
        _review(name, [photos[row] for row in rows], vectors[rows.tolist()], state.table.classes, means, counts)
        for name, rows in zip(encoded.classes, encoded.rows_by_class(), strict=True)
    ]
    if unlike := [f"'{review.name}'" for review in reviews if review.unlike_the_class]:
        logger.warning("The new photos of {} look unlike its earlier ones. Is the name right?", listing(unlike))
    return reviews


def _review(
    name: str,
    photos: Sequence[tuple[int, str]],
    unit_vectors: Tensor,
    classes: Sequence[str],
    centroids: Tensor,
    counts: Tensor,
) -> Review:
    """Review one class's photos. The last three arguments describe the known classes."""
    centroid = unit_vectors.mean(0)
    odd_one = None
    doubtful = []
    if len(photos) >= _LEAST_PHOTOS_FOR_AN_ODD_ONE:
        least_typical_first = (unit_vectors @ centroid).argsort(stable=True).tolist()
        odd_one = photos[least_typical_first[0]][1]
        doubtful = [photos[index] for index in _out_of_place(unit_vectors, least_typical_first)]
    known_agreements = _agreement(centroids, counts)[counts > 1]
    return Review(
        name=name,
        photos=len(photos),
        agreement=float(_agreement(centroid, len(photos))) if len(photos) > 1 else None,
        typical_agreement=float(known_agreements.median()) if len(known_agreements) else None,
        odd_one=odd_one,
        out_of_place=bool(doubtful),
        doubtful=tuple(doubtful),
        nearest=_nearest_other_classes(name, centroid, classes, centroids),
        unlike_the_class=name in classes and _is_unlike(centroid, classes.index(name), centroids, counts),
    )


def _is_unlike(new_centroid: Tensor, label: int, centroids: Tensor, counts: Tensor) -> bool:
    """Compare new photos with a known class. The dot product of two centroids is the mean cosine of their photos."""
    agreements = _agreement(centroids, counts)
    if not (counts > 1).any():
        return False
    # A class of very like photos, such as the frames of one video, mustn't make every other photo of it look wrong.
    among_own = agreements[counts > 1].median()
    if counts[label] > 1:
        among_own = torch.minimum(among_own, agreements[label])
    to_others = ((centroids.sum(0) - centroids[label]) @ centroids[label]) / (len(centroids) - 1)
    return bool(new_centroid @ centroids[label] < torch.lerp(to_others, among_own, _LEAST_LIKENESS))


def _agreement(centroids: Tensor, counts: Tensor | int) -> Tensor:
    """Return the mean cosine between different members of a class, which follows from its centroid's length."""
    return (counts * centroids.square().sum(-1) - 1) / (counts - 1)


def _out_of_place(unit_vectors: Tensor, least_typical_first: list[int]) -> list[int]:
    """Compare with the typical majority, so that one stray photo can't hide another."""
    minority = (len(unit_vectors) - 1) // 2
    typical = unit_vectors[least_typical_first[minority:]]
    least_similarity = _OUT_OF_PLACE_SHARE * _agreement(typical.mean(0), len(typical))
    is_far = (unit_vectors @ typical.mean(0) < least_similarity).tolist()
    return [index for index in least_typical_first[:minority] if is_far[index]]


def _nearest_other_classes(
    name: str, centroid: Tensor, classes: Sequence[str], centroids: Tensor
) -> tuple[tuple[str, float], ...]:
    similarity = dict(zip(classes, F.cosine_similarity(centroids, centroid[None]).tolist(), strict=True))
    similarity.pop(name, None)  # A class that gets more shots isn't its own neighbour.
    ranked = sorted(similarity.items(), key=lambda pair: pair[1], reverse=True)
    return tuple(ranked[:_NEAREST_SHOWN])
