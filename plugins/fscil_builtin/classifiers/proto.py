from torch import Tensor

from ._means import PrototypeHead


class Prototypes(PrototypeHead):
    """Dot products with the raw class means.

    This is the "P" of the NoNPC paper's Table 4. Classes with long means take images from the others.
    """

    paper = "Oh and Yun, equation 2 and appendix E"

    def rows(self) -> Tensor:
        return self.means
