"""Says how the photos of an added class look to the model, beside the classes that it knows."""

from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

_NEAREST_SHOWN = 3
_LEAST_PHOTOS_FOR_AN_ODD_ONE = 3

# A photo is out of place if its similarity to the others is under this share of their similarity to each other.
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
    """

    name: str
    photos: int
    agreement: float | None
    typical_agreement: float | None
    odd_one: str | None
    out_of_place: bool
    nearest: tuple[tuple[str, float], ...]
    unlike_the_class: bool = False

    def __str__(self) -> str:
        noun = "photo" if self.photos == 1 else "photos"
        lines = [f"{self.name}: {self.photos} {noun}"]
        if self.agreement is not None:
            typical = "" if self.typical_agreement is None else f" (known classes: {self.typical_agreement:.2f})"
            lines.append(f"  agreement with each other: {self.agreement:.2f}{typical}")
        if self.odd_one:
            verdict = "looks out of place" if self.out_of_place else "least typical"
            lines.append(f"  {verdict}: {self.odd_one}")
        if self.unlike_the_class:
            lines.append("  they look unlike the photos that the class has already")
        nearest = ", ".join(f"{name} ({similarity:.2f})" for name, similarity in self.nearest)
        lines.append(f"  nearest known classes: {nearest}")
        return "\n".join(lines)


def review_class(
    name: str, photos: Sequence[str], unit_vectors: Tensor, classes: Sequence[str], centroids: Tensor, counts: Tensor
) -> Review:
    """Review the photos with these names and unit features. The other arguments describe the known classes."""
    centroid = unit_vectors.mean(0)
    odd_one = None
    out_of_place = False
    if len(photos) >= _LEAST_PHOTOS_FOR_AN_ODD_ONE:
        index, out_of_place = _find_odd_one(unit_vectors)
        odd_one = photos[index]
    known_agreements = _agreement(centroids, counts)[counts > 1]
    return Review(
        name=name,
        photos=len(photos),
        agreement=float(_agreement(centroid, len(photos))) if len(photos) > 1 else None,
        typical_agreement=float(known_agreements.median()) if len(known_agreements) else None,
        odd_one=odd_one,
        out_of_place=out_of_place,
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


def _find_odd_one(unit_vectors: Tensor) -> tuple[int, bool]:
    """Return the index of the photo that is least similar to the others, and whether it is out of place."""
    count = len(unit_vectors)
    similarity_to_others = (count * unit_vectors @ unit_vectors.mean(0) - 1) / (count - 1)
    index = int(similarity_to_others.argmin())
    others = torch.cat([unit_vectors[:index], unit_vectors[index + 1 :]])
    agreement_of_others = _agreement(others.mean(0), len(others))
    return index, bool(similarity_to_others[index] < _OUT_OF_PLACE_SHARE * agreement_of_others)


def _nearest_other_classes(
    name: str, centroid: Tensor, classes: Sequence[str], centroids: Tensor
) -> tuple[tuple[str, float], ...]:
    similarity = dict(zip(classes, F.cosine_similarity(centroids, centroid[None]).tolist(), strict=True))
    similarity.pop(name, None)  # A class that gets more shots isn't its own neighbour.
    ranked = sorted(similarity.items(), key=lambda pair: pair[1], reverse=True)
    return tuple(ranked[:_NEAREST_SHOWN])
