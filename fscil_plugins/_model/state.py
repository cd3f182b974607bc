"""All that a model consists of."""

import attrs
from torch import Tensor

from .._engine import Engine
from .calibration import Calibration


@attrs.define(eq=False, kw_only=True)
class State:
    """`centroids` are the means of each class's unit features. `precision` is as the user asked for it."""

    engine: Engine
    classes: list[str]
    counts: list[int]
    base_classes: int
    centroids: Tensor
    precision: str
    calibration: Calibration | None
    uncalibrated: str | None

    @property
    def temperature(self) -> float:
        """Divides the aggregator's scores before the softmax that gives probabilities."""
        return float(self.calibration.temperature) if self.calibration else 1.0
