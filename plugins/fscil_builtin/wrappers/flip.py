from collections.abc import Callable

from torch import Tensor

from fscil_plugins import Wrapper, hookimpl


class Flip(Wrapper):
    """The mean of the features of an image and of its mirror image. Encoding takes twice as long."""

    @hookimpl
    def wrap_encode(self, encode: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return (encode(images) + encode(images.flip(3))) / 2
