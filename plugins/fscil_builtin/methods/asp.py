from typing import ClassVar

from torch import Tensor, nn

from fscil_plugins import Images, Method, Queries, Session, hookimpl, learned, option

from .._maths import append, cosines
from ._asp_training import AspTraining, features_and_mean_prompts, prompts_of


class Asp(AspTraining, Method):
    """Prompts a frozen ViT at every block, partly from the image itself. Later sessions only move an average prompt.

    That average changes every feature, so each session encodes its test images again. With `session_momentum=1` it
    stays, and the cached features serve.

    The defaults are the authors', who train for over 12,000 steps on CIFAR-100. Untrained prompts make all features
    nearly alike, and a random head doesn't undo that in a few hundred steps. Their own code is no different. On a
    short schedule, try `head_start=prototypes` and `scale=16` on validation.

    It departs from the released code in two ways. Each image is drawn to its own class's anchor, as in the paper,
    whereas a slice there pairs it with another image of the batch. Images are augmented and normalised as the benchmark
    and the backbone prescribe.
    """

    paper = "Liu et al., 2024 (ASP)"
    check_backbone = "dino"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "prompts": 1}

    session_momentum: float = option(
        0.99, "The share of the average prompt that a later session keeps.", least=0, most=1, recipe=False
    )
    temperature: float = 0.05

    prototypes: Tensor = learned()
    average: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.session_momentum < 1 else ()

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.prototypes = session.class_means()

    @hookimpl
    def on_session(self, session: Session) -> None:
        features = session.features
        if session.images:
            network = self._current_network(session.images)
            average = prompts_of(network).average
            _, mean_prompts = features_and_mean_prompts(network, session.images)
            self.average = average.lerp_(mean_prompts, 1 - self.session_momentum)
            features, _ = features_and_mean_prompts(network, session.images)
        self.prototypes = append(self.prototypes, session.class_means(features))

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = queries.features
        if queries.images and self.average is not None:
            features, _ = features_and_mean_prompts(self._current_network(queries.images), queries.images)
        return cosines(features, self.prototypes)

    def _current_network(self, images: Images) -> nn.Module:
        network = images.network()
        if self.average is not None:
            prompts_of(network).average.copy_(self.average)
        return network
