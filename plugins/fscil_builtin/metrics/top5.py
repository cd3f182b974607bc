from collections.abc import Mapping
from typing import ClassVar

from fscil_plugins import Answers, Metric, hookimpl

_GUESSES = 5


class Top5(Metric):
    """The percentage of test images whose class is among the five highest scores.

    Of classes with equal scores the earlier ranks higher, as it does in the prediction.
    """

    figures: ClassVar[Mapping[str, str]] = {"top5": "higher"}

    @hookimpl
    def measure(self, answers: Answers) -> Mapping[str, float]:
        guesses = answers.scores.argsort(dim=1, descending=True, stable=True)[:, :_GUESSES]
        is_hit = (guesses == answers.labels[:, None]).any(1)
        return {"top5": 100 * int(is_hit.sum()) / len(is_hit)}
