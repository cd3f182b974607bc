import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option


class SimpleShot(Classifier):
    """Centre on the base mean, normalise, and take the nearest class mean."""

    paper = "Wang et al., 2019 (SimpleShot)"

    temperature: float = 0.1
    centre: bool = option(True, "Subtract the mean of the base features first.")

    origin: Tensor = learned()
    means: Tensor = learned()

    def transform(self, features: Tensor) -> Tensor:
        return F.normalize(features - self.origin if self.centre else features, dim=1)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.origin = session.features.mean(0)
        self.means = session.class_means(self.transform(session.features))

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.means = torch.cat([self.means, session.class_means(self.transform(session.features))])

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        # The squared distance, negated, without the query's own length, which is the same for every class.
        return 2 * self.transform(queries.features) @ self.means.T - self.means.square().sum(1)
