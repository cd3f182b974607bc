"""Class means as running sums, which can take more shots and drop a class exactly."""

from typing import Literal

from torch import Tensor

from fscil_plugins import Classifier, FscilError, Queries, Session, hookimpl, learned, option

from .._maths import append, without


class MeanClassifier(Classifier):
    means: Tensor = learned()
    counts: Tensor = learned()
    base_classes: Tensor = learned()

    def refresh(self) -> None:
        """Runs after every change of the means, for what is derived from them."""

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.means, self.counts = session.class_means(), session.class_counts()
        self.base_classes = self.counts.new_tensor(session.classes)
        self.refresh()

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.means = append(self.means, session.class_means())
        self.counts = append(self.counts, session.class_counts())
        self.refresh()

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        self.counts[label] += len(features)
        self.means[label] += (features - self.means[label]).sum(0) / self.counts[label]
        self.refresh()
        return None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means, self.counts = without(self.means, label), without(self.counts, label)
        self.base_classes = self.base_classes - int(label < self.base_classes)
        self.refresh()
        return None


class PrototypeHead(MeanClassifier):
    """A linear head whose rows come from class means, and for base classes optionally from the trained head."""

    base: Literal["prototypes", "trained"] = option("prototypes", "The base classes' weights. trained needs a trainer.")

    trained: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("head",) if self.base == "trained" else ()

    def rows(self) -> Tensor:
        raise NotImplementedError

    @hookimpl
    def after_base(self, session: Session) -> None:
        super().after_base(session)
        if self.base == "trained":
            self.trained = session.exports["head"]

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.rows() if self.trained is None else append(self.trained, self.rows()[len(self.trained) :])

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return queries.features @ self.class_weights().T

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        if self.trained is not None and label < len(self.trained):
            raise FscilError("A base class's trained weights can't take more shots. Fit the model again.")
        return super().add_shots(label, features)

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        if self.trained is not None and label < len(self.trained):
            self.trained = without(self.trained, label)
        return super().remove_class(label)
