"""What a network is trained on."""

from collections.abc import Sequence

import attrs

from ..._data.lazy_image import LazyImage
from ..._plugins.code import Code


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

    def content(self, trainer_code: Code) -> list[object]:
        """Return all that can affect a trainer. Most don't read the names, and so needn't train again for new ones."""
        content: list[object] = [[image.digest for image in self.images], list(self.labels)]
        if trainer_code.may_read("class_names"):
            content.append(list(self.class_names))
        if trainer_code.may_read("total_classes"):
            content.append(self.total_classes)
        return content
