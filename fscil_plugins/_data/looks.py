"""Finds the bursts and the looks within each class, from features alone.

A burst is a group of nearly equal photos, which say no more than one does. A look is a group of photos that resemble
each other, in a class whose groups are no more alike than different classes are.
"""

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# Photos are a burst if their distance is under this share of both a wide class's width and the usual distance between
# classes. The usual distance within classes wouldn't do, since a long burst supplies most of the pairs.
BURST_SHARE = 0.1
_WIDE_CLASS_QUANTILE = 0.9
_LEAST_DIMENSIONS_FOR_BURSTS = 16  # With fewer, unrelated rows lie that close by chance.

# Two groups of a class are two looks if they are less alike than this quantile of the pairs from different classes.
_LOOK_QUANTILE = 0.8
_LEAST_SCENES_IN_A_LOOK = 2

# Clustering compares all pairs. These limits keep its memory and its time in line with the number of photos.
_PHOTOS_SEARCHED_FOR_BURSTS_AT_ONCE = 2000
_SCENES_CLUSTERED = 300
_ROWS_SAMPLED = 500


@attrs.frozen(eq=False)
class Looks:
    """How some photos group. Scenes and looks are numbered from 0, class by class.

    Attributes:
        scene_of_photo: `[N]`. The photos of a burst share a scene, and any other photo has one to itself.
        look_of_scene: `[scenes]`.
        class_of_look: `[looks]`. Every class has at least one look.
    """

    scene_of_photo: Tensor
    look_of_scene: Tensor
    class_of_look: Tensor

    @property
    def class_of_scene(self) -> Tensor:
        """`[scenes]`."""
        return self.class_of_look[self.look_of_scene]

    def scene_means(self, features: Tensor) -> Tensor:
        """Return the mean of each scene's rows of `features`, `[scenes, D]`."""
        return _group_means(features, self.scene_of_photo)

    def look_means(self, features: Tensor) -> Tensor:
        """Return the mean of each look's scenes, `[looks, D]`."""
        return _group_means(self.scene_means(features), self.look_of_scene)


def find_looks(features: Tensor, labels: Tensor) -> Looks:
    """Group photos into `Looks` by the cosines of their features `[N, D]`. Each label from 0 on must occur."""
    device = features.device
    vectors, labels = F.normalize(features.detach().cpu(), dim=1), labels.cpu()
    scene_of_photo = _scenes(vectors, labels)
    class_of_scene = labels.new_empty(int(scene_of_photo.max()) + 1).scatter(0, scene_of_photo, labels)
    look_of_scene = _looks(_group_means(vectors, scene_of_photo), class_of_scene)
    class_of_look = labels.new_empty(int(look_of_scene.max()) + 1).scatter(0, look_of_scene, class_of_scene)
    return Looks(scene_of_photo.to(device), look_of_scene.to(device), class_of_look.to(device))


def _group_means(rows: Tensor, groups: Tensor) -> Tensor:
    """The sums are taken on the CPU, since a GPU adds in an order that changes from run to run."""
    groups = groups.cpu()
    counts = groups.bincount()
    sums = torch.zeros(len(counts), rows.shape[1], dtype=rows.dtype, device="cpu").index_add_(0, groups, rows.cpu())
    return (sums / counts[:, None]).to(rows.device)


def _rows_by_class(labels: Tensor) -> tuple[Tensor, ...]:
    return labels.argsort(stable=True).split(labels.bincount().tolist())


def _at_most(count: int, rows: Tensor) -> Tensor:
    """Return evenly spaced rows."""
    return rows if len(rows) <= count else rows[torch.arange(count, device="cpu") * len(rows) // count]


def _cosines_between_classes(vectors: Tensor, labels: Tensor) -> np.ndarray:
    """Return those of a sample of the pairs. Where the sample has one class only, they count as 0."""
    rows = _at_most(_ROWS_SAMPLED, labels.argsort(stable=True))
    cosines = (vectors[rows] @ vectors[rows].T)[labels[rows, None] != labels[rows]]
    return cosines.numpy() if len(cosines) else np.zeros(1)


def _distances(vectors: Tensor) -> np.ndarray:
    """Return the cosine distance of each pair of unit vectors, as a square matrix."""
    return (1 - vectors @ vectors.T).clamp(min=0).numpy()


def _clusters(distances: np.ndarray, limit: float) -> np.ndarray:
    """Number the groups that remain when those are merged whose mean distance is within the limit."""
    from scipy.cluster.hierarchy import fcluster, linkage

    positions = np.arange(len(distances))
    pairs = distances[positions[:, None] < positions]
    if (pairs > limit).all():
        return np.arange(len(distances))
    if (pairs <= limit).all():
        return np.zeros(len(distances), np.int64)
    return fcluster(linkage(pairs, "average"), limit, "distance").astype(np.int64) - 1


def _width(vectors: Tensor) -> float:
    """Return the distance from the least typical vector to the one furthest from it."""
    return 1 - float((vectors @ vectors[(vectors @ vectors.mean(0)).argmin()]).min())


def _scenes(vectors: Tensor, labels: Tensor) -> Tensor:
    rows_by_class = _rows_by_class(labels)
    wide = float(np.quantile([_width(vectors[rows]) for rows in rows_by_class], _WIDE_CLASS_QUANTILE))
    limit = BURST_SHARE * min(wide, 1 - float(np.median(_cosines_between_classes(vectors, labels))))
    if vectors.shape[1] < _LEAST_DIMENSIONS_FOR_BURSTS:
        limit = -1
    blocks = [block for rows in rows_by_class for block in rows.split(_PHOTOS_SEARCHED_FOR_BURSTS_AT_ONCE)]
    return _numbered_through(blocks, [_clusters(_distances(vectors[rows]), limit) for rows in blocks])


def _looks(scenes: Tensor, labels: Tensor) -> Tensor:
    centred = F.normalize(scenes - scenes.mean(0), dim=1)
    limit = 1 - float(np.quantile(_cosines_between_classes(centred, labels), _LOOK_QUANTILE))
    rows_by_class = _rows_by_class(labels)
    return _numbered_through(rows_by_class, [_looks_of_a_class(centred[rows], limit) for rows in rows_by_class])


def _looks_of_a_class(scenes: Tensor, limit: float) -> np.ndarray:
    """A stray scene, and any that wasn't clustered, joins the nearest look."""
    sample = _at_most(_SCENES_CLUSTERED, torch.arange(len(scenes), device="cpu"))
    groups = _clusters(_distances(scenes[sample]), limit)
    large = np.flatnonzero(np.bincount(groups) >= _LEAST_SCENES_IN_A_LOOK)
    if len(large) < 2:
        return np.zeros(len(scenes), np.int64)
    members = [sample[groups == group] for group in large]
    centres = F.normalize(torch.stack([scenes[rows].mean(0) for rows in members]), dim=1)
    looks = (scenes @ centres.T).argmax(1)
    for look, rows in enumerate(members):
        looks[rows] = look
    return looks.numpy()


def _numbered_through(blocks: list[Tensor] | tuple[Tensor, ...], groups_by_block: list[np.ndarray]) -> Tensor:
    """Return each row's group, where each block's groups are numbered on from those of the block before."""
    numbers = np.empty(sum(map(len, blocks)), np.int64)
    first = 0
    for rows, groups in zip(blocks, groups_by_block, strict=True):
        numbers[rows.numpy()] = first + groups
        first += groups.max() + 1
    return torch.from_numpy(numbers)
