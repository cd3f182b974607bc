from collections.abc import Collection

from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned

from .._maths import append
from ._names import text_columns


class ZeroShot(Classifier):
    """The cosine between an image and each class's name. It learns nothing from images."""

    paper = "Radford et al., 2021 (CLIP)"
    steady_logits = True
    learns_at_once = True

    temperature: float = 0.01

    names: Tensor = learned()

    @property
    def needs(self) -> Collection[str]:
        return ["name_features"]

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.on_session(session)

    @hookimpl
    def on_session(self, session: Session) -> None:
        assert session.name_features is not None
        self.names = session.name_features

    @hookimpl
    def add_names(self, name_features: Tensor) -> None:
        self.names = append(self.names, name_features)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return text_columns(queries.features, self.names) @ self.names.T
