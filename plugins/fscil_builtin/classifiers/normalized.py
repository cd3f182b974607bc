from torch import Tensor

from .._maths import unit
from ._prototype_head import PrototypeHead


class NormalizedPrototypes(PrototypeHead):
    """NoNPC's head: dot products with the class means, scaled to unit length.

    Raw features are averaged and then normalised, for base classes too. Nothing is trained.
    """

    paper = "Oh and Yun, 2022 (NoNPC, arXiv:2206.10596), section 5"

    def prototypes(self) -> Tensor:
        return unit(self.means)
