from collections.abc import Mapping
from typing import ClassVar

import torch

from fscil_plugins import Answers, Metric, hookimpl, option


class CalibrationError(Metric):
    """The expected calibration error, in points: how far confidence is from accuracy.

    An image's confidence is the aggregator's probability of its prediction, so it depends on the temperatures. Images
    are put into bins of equal width by confidence, and the bins' gaps are weighted by their numbers of images.
    """

    paper = "Guo et al., 2017, On Calibration of Modern Neural Networks"
    figures: ClassVar[Mapping[str, str]] = {"ece": "lower"}

    bins: int = option(15, "The number of bins.", least=1, most=10_000)

    @hookimpl
    def measure(self, answers: Answers) -> Mapping[str, float]:
        confidence = answers.confidence.double()
        is_correct = answers.scores.argmax(1) == answers.labels
        bin_of_image = (confidence * self.bins).ceil().long()  # A bin includes its upper edge.
        gaps = torch.bincount(bin_of_image, weights=confidence - is_correct.double())
        return {"ece": 100 * float(gaps.abs().sum()) / len(confidence)}
