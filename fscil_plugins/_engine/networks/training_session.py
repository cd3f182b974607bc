"""What a network is trained on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import attrs

from ..._data.lazy_image import LazyImage

# It takes a trainer's alias, and a row of its curve.
ShowEpoch = Callable[[str, Mapping[str, Any]], None]


def show_to_nobody(trainer: str, row: Mapping[str, Any]) -> None:
    pass


@attrs.frozen(eq=False)
class TrainingSession:
    """One session's images, and what is known about its classes.

    Attributes:
        images: the training images.
        labels: their classes, which continue from those of the earlier sessions.
        class_names: the names of the classes up to this session's, by label.
        total_classes: the number of classes after the last session, or None if more may come at any time.
        show_epoch: what gets each epoch as it ends.
        number: 0 for the base session, and one more for each later one.
    """

    images: Sequence[LazyImage]
    labels: Sequence[int]
    class_names: Sequence[str] = ()
    total_classes: int | None = None
    show_epoch: ShowEpoch = show_to_nobody
    number: int = 0

    def content(self, reads: Collection[str]) -> list[object]:
        """Return all that can affect a trainer with these `Plugin.reads`."""
        return [
            [image.digest for image in self.images],
            list(self.labels),
            list(self.class_names) if "class_names" in reads else None,
            self.total_classes if "total_classes" in reads else None,
        ]
