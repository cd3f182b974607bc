from torch import Tensor

from ._prototype_head import PrototypeHead


class Prototypes(PrototypeHead):
    """Dot products with the raw class means.

    This is the "P" of the NoNPC paper's Table 4. It favours the classes whose means have a large norm.
    """

    paper = "Oh and Yun, 2022 (NoNPC, arXiv:2206.10596), equation 2 and appendix E"

    def prototypes(self) -> Tensor:
        return self.means
