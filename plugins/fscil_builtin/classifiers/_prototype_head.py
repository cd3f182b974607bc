from typing import Literal

from torch import Tensor

from fscil_plugins import FscilError, Queries, Session, hookimpl, learned, option

from .._maths import append, without
from .._mean_classifier import MeanClassifier


class PrototypeHead(MeanClassifier):
    """A linear head whose weights come from the class means. Base classes may keep the trainer's weights instead."""

    base: Literal["prototypes", "trained"] = option(
        "prototypes", "Where the base classes' weights come from. 'trained' takes the head of the backbone's trainer."
    )

    trained: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("head",) if self.base == "trained" else ()

    def prototypes(self) -> Tensor:
        """Return the weights `[C, D]` that follow from the class means."""
        raise NotImplementedError

    def _has_trained_weights(self, label: int) -> bool:
        return self.trained is not None and label < len(self.trained)

    @hookimpl
    def after_base(self, session: Session) -> None:
        super().after_base(session)
        if self.base == "trained":
            self.trained = session.exports["head"]

    @hookimpl
    def class_weights(self) -> Tensor:
        if self.trained is None:
            return self.prototypes()
        novel_prototypes = self.prototypes()[len(self.trained) :]
        return append(self.trained, novel_prototypes)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return queries.features @ self.class_weights().T

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        if self._has_trained_weights(label):
            raise FscilError("A base class's trained weights can't take more shots. Fit the model again.")
        return super().add_shots(label, features)

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        if not self._has_trained_weights(label):
            return super().remove_class(label)
        self.trained = without(self.trained, label)
        super().remove_class(label)
        return "The other base classes keep the weights that were trained together with the removed class."
