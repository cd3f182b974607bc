from typing import Self

from torch import Tensor

from fscil_plugins import Classifier, learned

from ._whitening import embed, memory_to_solve


class WhiteningHead(Classifier):
    """The base class of `whitened` and `looks`, which choose the same settings and embed features alike."""

    paper = "This project's own; see docs/methods.md"
    steady_logits = True
    learns_at_once = True

    temperature: float = 0.05

    settings: dict[str, Tensor] = learned()

    def take_choices(self, fitted: Self) -> None:
        self.settings = fitted.settings

    def memory(self, classes: int, dimensions: int) -> int:
        return memory_to_solve(classes, dimensions)

    def _embed(self, features: Tensor) -> Tensor:
        return embed(features, self.settings["power"], self.settings["scales"])
