"""A backbone with its trainers, wrappers, weights and preprocessing. All this is known before any network is built."""

from collections.abc import Sequence
from typing import Any

import attrs

from ..._common.conversion import as_json, as_path
from ..._common.digests import digest_of
from ..._common.errors import FscilError
from ..._data.items import Benchmark
from ..._data.preprocessing import Preprocessing
from ..._plugins.composition import Composition
from ..._plugins.kinds import Backbone, Trainer, Weights, Wrapper
from ..._plugins.member import Member


@attrs.frozen
class Branch:
    """One path from images to features. A composition has one branch per backbone.

    Attributes:
        backbone: the member that builds the network.
        trainers: the members that train it, one after the other. There are none if it stays frozen.
        wrappers: the members that wrap its encoding, the innermost first.
        weights: what the backbone says about its pretrained weights.
        weights_digest: the SHA-256 of their file, a digest of all if they have several, or None if they have none.
        preprocessing: the test transform.
        frozen_seed: what the random layers of a frozen network are drawn from. It is the same in every run, so that all
            runs can share the features. A trained network is drawn from the run's seed instead.
    """

    backbone: Member[Backbone]
    trainers: Sequence[Member[Trainer]]
    wrappers: Sequence[Member[Wrapper]]
    weights: Weights
    weights_digest: str | None
    preprocessing: Preprocessing
    frozen_seed: tuple[int, str]

    @property
    def alias(self) -> str:
        return self.backbone.alias

    @property
    def members(self) -> list[Member[Any]]:
        return [self.backbone, *self.trainers, *self.wrappers]

    @property
    def trainer(self) -> Member[Trainer] | None:
        """The last trainer, whose network gives the features."""
        return self.trainers[-1] if self.trainers else None

    @property
    def trains_in_sessions(self) -> bool:
        """Whether each later session changes the network."""
        return self.trainer is not None and self.trainer.implements("train_session")

    @property
    def before_last_trainer(self) -> "Branch | None":
        """The branch that the last trainer starts from, or None if that is the backbone itself."""
        return attrs.evolve(self, trainers=self.trainers[:-1], wrappers=()) if len(self.trainers) > 1 else None

    @property
    def recipe(self) -> list[object]:
        """All that its features depend on, except for data, seeds and hardware."""
        return [[member.recipe for member in self.members], self.weights_digest, attrs.asdict(self.preprocessing)]

    @property
    def notes(self) -> list[str]:
        """What the backbone wants results to say."""
        return [f"{self.alias}: {note}" for note in self.weights.notes]

    def in_composition(self, composition: Composition) -> "Branch":
        """Return this branch with the members of another composition that has the same backbone."""
        backbone = next(member for member in composition.backbones if member.learning_key == self.backbone.learning_key)
        trainers, wrappers = composition.trainers_of(backbone), composition.wrappers_of(backbone)
        return attrs.evolve(self, backbone=backbone, trainers=trainers, wrappers=wrappers)

    def checked_notes(self, base_classes: Sequence[str], all_classes: Sequence[str]) -> list[str]:
        """Let the trainers refuse a base session, and return what they and the backbone have to say."""
        notes = self.notes
        for trainer in self.trainers:
            with trainer.named_in_errors("check_base_session"):
                said = trainer.plugin.check_base_session(base_classes, all_classes, self.preprocessing)
            notes += [f"{trainer.alias}: {note}" for note in said]
        return notes

    def as_json(self) -> dict[str, Any]:
        """Return the weights and the preprocessing as results and model files record them."""
        preprocessing = attrs.asdict(self.preprocessing)
        preprocessing["mean"] = as_json(self.preprocessing.mean)
        preprocessing["std"] = as_json(self.preprocessing.std)
        return {
            "weights": self.weights.source,
            "revision": self.weights.revision,
            "sha256": self.weights_digest,
            "pretraining": self.weights.pretraining,
            "pooling": self.weights.pooling,
            "preprocessing": preprocessing,
        }


def make_branches(composition: Composition) -> list[Branch]:
    """Return a composition's branches, outside any benchmark."""
    return [make_branch(backbone, composition) for backbone in composition.backbones]


def make_branch(
    backbone: Member[Backbone],
    composition: Composition,
    benchmark: Benchmark | None = None,
    weights: Weights | None = None,
) -> Branch:
    """Find a backbone's weights unless they are given, which may download them, and decide its preprocessing."""
    with backbone.named_in_errors("describe"):
        weights = weights or backbone.plugin.describe()
    preprocessing = _choose_preprocessing(backbone.plugin, weights, benchmark)
    _check_preprocessing(preprocessing, weights, backbone.alias)
    digest = _weights_digest(backbone, weights)
    frozen_seed = (0, backbone.stream)
    trainers, wrappers = composition.trainers_of(backbone), composition.wrappers_of(backbone)
    return Branch(backbone, trainers, wrappers, weights, digest, preprocessing, frozen_seed)


def _weights_digest(backbone: Member[Backbone], weights: Weights) -> str | None:
    files = [as_path(file) for file in (weights.file, *weights.more_files) if file]
    return digest_of_weights([backbone.plugin_class.content_of(file) for file in files])


def digest_of_weights(digests: list[str]) -> str | None:
    """Return the one digest that stands for those of a backbone's files."""
    if len(digests) > 1:
        return digest_of(digests)
    return digests[0] if digests else None


def _choose_preprocessing(backbone: Backbone, weights: Weights, benchmark: Benchmark | None) -> Preprocessing:
    """The backbone's options override the benchmark's transform, which overrides the weights' own."""
    preprocessing = weights.preprocessing
    needs_enlarged_images = weights.patch > 1 or preprocessing.whole_if_small
    if benchmark and not (benchmark.small_images and needs_enlarged_images):
        preprocessing = attrs.evolve(preprocessing, **benchmark.transform)
        own = weights.preprocessing
        if benchmark.only_shrinks and own.size < preprocessing.size:
            preprocessing = attrs.evolve(preprocessing, size=own.size, resize=own.resize)
    if backbone.size is not None:
        # The crop keeps its share of the image.
        resize = round(backbone.size * preprocessing.resize / preprocessing.size)
        preprocessing = attrs.evolve(preprocessing, size=backbone.size, resize=resize)
    if backbone.resize is not None:
        preprocessing = attrs.evolve(preprocessing, resize=backbone.resize, whole_if_small=False)
    options: dict[str, Any] = {"mean": backbone.mean, "std": backbone.std}
    return attrs.evolve(preprocessing, **{name: value for name, value in options.items() if value is not None})


def _check_preprocessing(preprocessing: Preprocessing, weights: Weights, alias: str) -> None:
    size = preprocessing.size
    if len(preprocessing.mean) != 3 or len(preprocessing.std) != 3:
        raise FscilError(f"{alias}: mean and std take three numbers each, for red, green and blue.")
    if preprocessing.resize < size:
        raise FscilError(f"{alias}: resize ({preprocessing.resize}) must be at least size ({size}).")
    if size % weights.patch != 0:
        nearest = max(1, round(size / weights.patch)) * weights.patch
        raise FscilError(
            f"'{alias}' has a patch size of {weights.patch}, which doesn't divide the image size {size}. "
            f"Try --set {alias}.size={nearest}."
        )
