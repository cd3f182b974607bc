"""A model's answer for one image."""

from typing import Any

import attrs


@attrs.frozen
class Prediction:
    """What one image shows.

    Attributes:
        path: the image's file, or its place among the inputs.
        label: the most probable class, or None if the image was rejected as unknown.
        top: pairs of class and probability, the most probable first.
    """

    path: str
    label: str | None
    top: tuple[tuple[str, float], ...]


def as_json(prediction: Prediction) -> dict[str, Any]:
    top = [{"label": label, "probability": probability} for label, probability in prediction.top]
    return {"path": prediction.path, "label": prediction.label, "top": top}
