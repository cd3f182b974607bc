import attrs
import torch
from torch import Tensor

from fscil_plugins import FscilError, Queries, Session, hookimpl, option

from .._maths import cosines
from .._mean_classifier import MeanClassifier


def balanced_mean(features: Tensor, shots: int) -> Tensor:
    """Average the `shots` feature vectors that are nearest, by cosine, to the mean of all of them."""
    similarities = cosines(features, features.mean(0, keepdim=True))[:, 0]
    nearest = similarities.argsort(descending=True, stable=True)[:shots]
    return features[nearest].mean(0)


class NearestClassMean(MeanClassifier):
    """Cosine nearest class mean, with base prototypes made from as few images as novel ones.

    This is ALICE's balanced NCM. ALICE's released code finds the images nearest to a class's mean only approximately,
    whereas this head finds them exactly.
    """

    paper = "Peng et al., 2022 (ALICE); section 3.3 of the base-bias paper"

    temperature: float = 0.02
    shots: int = option(5, "The number of images in a base prototype. 0 uses all images of the class.", least=0)

    _leaves_images_out: bool = attrs.field(default=False, init=False, repr=False)

    @property
    def caveats(self) -> list[str]:
        if not self._leaves_images_out:
            return []
        return [f"A base prototype keeps only the {self.shots} most central images of its class (shots=0 keeps all)."]

    @hookimpl
    def after_base(self, session: Session) -> None:
        super().after_base(session)
        self._leaves_images_out = 0 < self.shots < int(self.counts.max())
        if self.shots > 0:
            self.means = torch.stack([balanced_mean(features, self.shots) for features in session.by_class()])

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return cosines(queries.features, self.means)

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        if self.shots > 0 and label < self.base_classes:
            raise FscilError("A balanced base prototype is chosen among all the class's images. Fit the model again.")
        return super().add_shots(label, features)
