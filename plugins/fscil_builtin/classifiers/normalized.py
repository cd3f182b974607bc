from torch import Tensor

from .._maths import unit
from ._means import PrototypeHead


class NormalizedPrototypes(PrototypeHead):
    """NoNPC's head: dot products with the class means, scaled to unit length.

    Raw features are averaged and then normalised, for base classes too. Nothing is trained.
    """

    paper = "Oh and Yun, section 5"

    def rows(self) -> Tensor:
        return unit(self.means)
