import attrs
import torch
from torch import Tensor

from fscil_plugins import Queries, Session, find_looks, hookimpl, learned

from .._maths import SMALLEST_DIVISOR, append, unit
from ._pseudo_sessions import choose_hyperparameters
from ._whitening import solve
from ._whitening_head import WhiteningHead

_SHARE_OF_BEST_LOOK = 0.5
_SHARE_OF_WHOLE_CLASS = 0.25
_SHARE_OF_NEAREST_PHOTO = 0.25


class SeveralLooks(WhiteningHead):
    """Like `whitened`, for classes that may have several looks. It keeps the features of every training image.

    Each burst of nearly equal photos counts as one, and each class is split into its looks. A class's logit blends
    three cosines: with its best look and with its nearest photo, in the space that whitens the looks, and with its
    mean, in the space that whitens the classes. Every session solves all this again, with all classes as equals.
    """

    reads = ()

    photos: Tensor = learned()
    class_of_photo: Tensor = learned()

    # `_solve` derives these from the fields above. The first two have the fields of a `Solution`.
    of_classes: dict[str, Tensor] = learned()
    of_looks: dict[str, Tensor] = learned()
    class_of_look: Tensor = learned()
    whitened_lengths: Tensor = learned()

    @property
    def caveats(self) -> list[str]:
        return ["It keeps the features of every training image."]

    def _solve(self) -> None:
        looks = find_looks(self.photos, self.class_of_photo)
        scenes = looks.scene_means(self.photos)
        self.class_of_look = looks.class_of_look
        self.of_classes = self.of_looks = self._solve_for(scenes, looks.class_of_scene)
        if len(looks.class_of_look) > len(self.of_classes["weights"]):
            self.of_looks = self._solve_for(scenes, looks.look_of_scene)
        self.whitened_lengths = _whitened(self.photos, self.of_looks).norm(dim=1).clamp(min=SMALLEST_DIVISOR)

    def _solve_for(self, scenes: Tensor, groups: Tensor) -> dict[str, Tensor]:
        counts = groups.bincount()
        means = torch.stack([rows.mean(0) for rows in scenes[groups.argsort(stable=True)].split(counts.tolist())])
        deviations = scenes - means[groups]
        return solve(means, counts, deviations.T @ deviations, len(means), self.settings)._asdict()

    @hookimpl
    def after_base(self, session: Session) -> None:
        if not self.settings:
            looks = find_looks(session.features, session.labels)
            scenes = attrs.evolve(session, features=looks.scene_means(session.features), labels=looks.class_of_scene)
            self.settings = choose_hyperparameters(scenes).as_tensors()
        self.on_session(session)

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.photos = append(self.photos, self._embed(session.features))
        self.class_of_photo = append(self.class_of_photo, session.labels)
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        embedded = self._embed(queries.features)
        whole_class = unit(_whitened(embedded, self.of_classes)) @ self.of_classes["weights"].T
        among_looks = unit(_whitened(embedded, self.of_looks))
        best_look = _best_by_class(among_looks @ self.of_looks["weights"].T, self.class_of_look, whole_class)

        # The queries go back through the whitener, so that no whitened copy of the photos need be kept.
        back = among_looks @ self.of_looks["whitener"].T
        products = back @ self.photos.T - back @ self.of_looks["centre"][:, None]
        nearest_photo = _best_by_class(products / self.whitened_lengths, self.class_of_photo, whole_class)
        return (
            _SHARE_OF_BEST_LOOK * best_look
            + _SHARE_OF_WHOLE_CLASS * whole_class
            + _SHARE_OF_NEAREST_PHOTO * nearest_photo
        )

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.of_classes["weights"]


def _whitened(embedded: Tensor, solution: dict[str, Tensor]) -> Tensor:
    return (embedded - solution["centre"]) @ solution["whitener"]


def _best_by_class(scores: Tensor, class_of_column: Tensor, like: Tensor) -> Tensor:
    """Return the highest of each class's columns, in the shape `[N, C]` of `like`."""
    lowest = torch.full_like(like, torch.finfo(like.dtype).min)
    return lowest.scatter_reduce(1, class_of_column.expand_as(scores), scores, "amax")
