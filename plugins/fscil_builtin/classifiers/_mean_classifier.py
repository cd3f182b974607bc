from torch import Tensor

from fscil_plugins import Classifier, Session, hookimpl, learned

from .. import _means


class MeanClassifier(Classifier):
    """The base class of the classifiers that keep a running mean per class. A subclass adds `predict`."""

    means: Tensor = learned()
    counts: Tensor = learned()
    base_classes: Tensor = learned()

    def refresh(self) -> None:
        """Recompute whatever a subclass derives from the means. This runs after every change to them."""

    @hookimpl
    def after_base(self, session: Session) -> None:
        _means.learn_base_classes(self, session)
        self.refresh()

    @hookimpl
    def on_session(self, session: Session) -> None:
        _means.learn_novel_classes(self, session)
        self.refresh()

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        _means.add_shots(self, label, features)
        self.refresh()
        return None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        _means.remove_class(self, label)
        self.refresh()
        return None
