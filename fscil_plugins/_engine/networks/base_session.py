"""What a network is trained on."""

from collections.abc import Collection, Sequence

import attrs

from ..._data.lazy_image import LazyImage


@attrs.frozen(eq=False)
class BaseSession:
    """The base session's images, and what is known about its classes.

    Attributes:
        images: the training images.
        labels: their classes, from 0.
        class_names: the base classes' names, by label.
        total_classes: the number of classes after the last session, or None if more may come at any time.
    """

    images: Sequence[LazyImage]
    labels: Sequence[int]
    class_names: Sequence[str] = ()
    total_classes: int | None = None

    def content(self, reads: Collection[str]) -> list[object]:
        """Return all that can affect a trainer with these `Plugin.reads`."""
        return [
            [image.digest for image in self.images],
            list(self.labels),
            list(self.class_names) if "class_names" in reads else None,
            self.total_classes if "total_classes" in reads else None,
        ]
