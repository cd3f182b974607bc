"""Projects a few classes' features onto their two principal axes, for a report to draw."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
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
    features = F.normalize(features_of([row for rows in groups for row in rows]).double(), dim=1).cpu().numpy()
    centred = features - features.mean(0)
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    if not variances[-1] > 0:
        return None
    points = vectors[:, :-3:-1] * np.sqrt(variances[:-3:-1].clip(0))
    points *= np.where(points[0] < 0, -1, 1)  # An axis has no direction of its own.
    by_group = [part.tolist() for part in np.split(points.round(_DECIMALS), np.cumsum(list(map(len, groups))))]
    return {
        "shares": (variances[:-3:-1] / variances.sum()).round(_DECIMALS).tolist(),
        "classes": [
            {"label": label, "queries": by_group[2 * index], "shots": by_group[2 * index + 1]}
            for index, label in enumerate(labels)
        ],
    }
