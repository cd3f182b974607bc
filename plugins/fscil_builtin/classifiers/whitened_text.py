from collections.abc import Collection

import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Queries, Session, hookimpl, learned

from .._maths import append, without
from ._name_prior import Blend, choose_blend, fitting_names
from ._names import text_columns
from ._pseudo_sessions import choose_hyperparameters
from .whitened import Whitened


class WhitenedText(Whitened):
    """`whitened` with the class names as a prior, whose weight it chooses. It also takes a class by its name alone.

    Each logit gains the product of the image's features with the class's name, both centred on the base classes. The
    fewer images a class has, the more its name counts and the less its images do. Pseudo-sessions of the base data
    choose one such blend for classes of no, one and five images.

    If the base classes' names don't fit their images, it answers as `whitened` does. A single class whose name doesn't
    fit goes by the name that does, and its images count in full.
    """

    draws_as = "whitened"

    # The classes that have no images come last in `names`, and have no row in `text_means`.
    names: Tensor = learned()
    text_means: Tensor = learned()

    # `_solve` derives these.
    text_centre: Tensor = learned()
    weighted_names: Tensor = learned()

    @property
    def needs(self) -> Collection[str]:
        return ["name_features"]

    def _take_names(self, session: Session) -> None:
        assert session.name_features is not None
        self.names = session.name_features
        self.text_means = append(self.text_means, session.class_means(text_columns(session.features, self.names)))

    def _solve(self, **other_settings: Tensor) -> None:
        blend = Blend(*self.settings["blend"])
        super()._solve(balance=blend.balance)
        base_classes = int(self.base_classes)
        fitting, fits = fitting_names(self.text_means, self.names, base_classes)
        of_images, of_names = blend.factors(self.counts, fits, len(self.names))

        without_images = len(self.names) - len(self.counts)
        self.weights = of_images[:, None] * F.pad(self.weights, (0, 0, 0, without_images))
        self.text_centre = self.text_means[:base_classes].mean(0)
        self.weighted_names = of_names[:, None] * fitting

    @hookimpl
    def after_base(self, session: Session) -> None:
        if not self.settings:
            self.settings = choose_hyperparameters(session).as_tensors()
            blend = choose_blend(session, self._embed(session.features), self.settings)
            self.settings["blend"] = session.features.new_tensor(blend)
        self._take_names(session)
        super().after_base(session)

    @hookimpl
    def on_session(self, session: Session) -> None:
        self._take_names(session)
        super().on_session(session)

    @hookimpl
    def add_names(self, name_features: Tensor) -> None:
        self.names = append(self.names, name_features)
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        centred = text_columns(queries.features, self.names) - self.text_centre
        return super().predict(queries) + centred @ self.weighted_names.T

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        gaps = text_columns(features, self.names) - self.text_means[label]
        self.text_means[label] += gaps.sum(0) / (self.counts[label] + len(features))
        return super().add_shots(label, features)

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.names, self.text_means = without(self.names, label), without(self.text_means, label)
        return super().remove_class(label)
