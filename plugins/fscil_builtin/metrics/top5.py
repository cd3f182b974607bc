from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from fscil_plugins import Answers, Metric, hookimpl

_GUESSES = 5
_IMAGES_AT_ONCE = 1024  # Sorting takes three times the memory of the scores.


def _is_among_guesses(scores: Tensor, labels: Tensor) -> Tensor:
    guesses = scores.argsort(dim=1, descending=True, stable=True)[:, :_GUESSES]
    return (guesses == labels[:, None]).any(1)


class Top5(Metric):
    """The percentage of test images whose class is among the five highest scores.

    Of classes with equal scores the earlier ranks higher, as it does in the prediction.
    """

    figures: ClassVar[Mapping[str, str]] = {"top5": "higher"}

    @hookimpl
    def measure(self, answers: Answers) -> Mapping[str, float]:
        chunks = zip(answers.scores.split(_IMAGES_AT_ONCE), answers.labels.split(_IMAGES_AT_ONCE), strict=True)
        is_hit = torch.cat([_is_among_guesses(scores, labels) for scores, labels in chunks])
        return {"top5": 100 * int(is_hit.sum()) / len(is_hit)}
