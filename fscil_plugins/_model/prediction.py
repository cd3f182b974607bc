"""A model's answer for one image."""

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
