from typing import ClassVar

from torch import Tensor

from fscil_plugins import Classifier, Session, hookimpl, learned

from ._maths import append, without


class MeanClassifier(Classifier):
    """The base class of the classifiers and methods that keep a running mean per class. A subclass adds `predict`.

    Attributes:
        caveat_for_base_classes: what an edit of a base class leaves as it was, if anything was trained on those.
        means: each class's mean feature vector, `[C, D]`.
        counts: the number of images behind each mean, `[C]`.
        base_classes: the number of base classes, as a scalar. The base classes come first.
    """

    caveat_for_base_classes: ClassVar[str | None] = None

    means: Tensor = learned()
    counts: Tensor = learned()
    base_classes: Tensor = learned()

    def refresh(self) -> None:
        """Recompute whatever a subclass derives from the means. This runs after every change to them."""

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.means = session.class_means()
        self.counts = session.class_counts()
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
        return self.caveat_for_base_classes if label < self.base_classes else None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        caveat = None
        if label < self.base_classes:
            self.base_classes = self.base_classes - 1
            caveat = self.caveat_for_base_classes
        self.means = without(self.means, label)
        self.counts = without(self.counts, label)
        self.refresh()
        return caveat
