"""Projects a few classes' features onto their two principal axes, for a report to draw."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .split import Split

_CLASSES_OF_EACH_KIND = 3
_MOST_ITEMS_OF_A_CLASS = 25
_DECIMALS = 3


def feature_map(split: Split, features_of: Callable[[Sequence[int]], Tensor]) -> dict[str, Any] | None:
    """Return the points of the first base classes' test items, and of the first novel classes' with their shots."""
    base_classes = split.session_sizes[0]
    labels = [
        *range(base_classes)[:_CLASSES_OF_EACH_KIND],
        *range(base_classes, len(split.classes))[:_CLASSES_OF_EACH_KIND],
    ]
    all_shots = [row for rows in split.train[1:] for row in rows]

    def rows_of(label: int, among: Sequence[int]) -> list[int]:
        return [row for row in among if split.labels[row] == label][:_MOST_ITEMS_OF_A_CLASS]

    groups = [rows_of(label, among) for label in labels for among in (split.test, all_shots)]
    features = F.normalize(features_of([row for rows in groups for row in rows]).cpu().double(), dim=1)
    centred = features - features.mean(0)
    variances, vectors = torch.linalg.eigh(centred @ centred.T)  # NumPy's threads would go on to slow torch's.
    if not variances[-1] > 0:
        return None
    largest = variances[-2:].flip(0).clamp(min=0)
    points = vectors[:, -2:].flip(1) * largest.sqrt()
    points *= torch.where(points[0] < 0, -1, 1)  # An axis has no direction of its own.
    by_group = [part.tolist() for part in points.round(decimals=_DECIMALS).split(list(map(len, groups)))]
    return {
        "shares": (largest / variances.sum()).round(decimals=_DECIMALS).tolist(),
        "classes": [
            {"label": label, "queries": by_group[2 * index], "shots": by_group[2 * index + 1]}
            for index, label in enumerate(labels)
        ],
    }
