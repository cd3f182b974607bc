"""Takes a composition through its sessions, for benchmarks and saved models alike. It never sees a test label."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._common.errors import FscilError
from .._common.tensors import add_prefix, select_prefix
from .._data.images import Images
from .._data.items import Inputs
from .._data.lazy_image import LazyImage, damaged_images_error, problems_of
from .._plugins.composition import Composition
from .._plugins.kinds import Classifier
from .._plugins.member import Member
from ..hookspecs import Queries, Session
from .encoding.feature_encoder import FeatureEncoder
from .encoding.text_side import with_names
from .features import Features
from .hardware import Hardware
from .memory_limit import check_memory
from .names import NameFeatures
from .networks.branch import Branch
from .networks.network import Network
from .networks.training_session import ShowEpoch, TrainingSession, show_to_nobody
from .true_fp32 import true_fp32


class Engine:
    """One composition's plugins at work, with all that they have learned so far.

    Its user calls `train` once, and then `encode`, `learn` and `logits` for each session. A later session starts with
    `later_training.train_session`. The engine makes its own instances of the plugins, so that one composition can serve
    many engines.

    Attributes:
        encoders: one per branch, each with its network.
        total_classes: the number of classes after the last session, or None if more may come at any time.
        classes: the number of classes learned so far.
        sessions: the number of sessions learned so far, the base session included.
        names: the features of the class names that it has met, or that came with the data.
    """

    def __init__(
        self,
        composition: Composition,
        branches: Sequence[Branch],
        hardware: Hardware,
        seed: int,
        fresh_token: str | None = None,
        *,
        train_seed: int | None = None,
        total_classes: int | None = None,
    ) -> None:
        """`train_seed`, if it is given, stands for `seed` in the building and training of networks."""
        self.composition = composition.fresh_copy()
        self.classifiers = self.composition.classifiers
        self.hardware = hardware
        self.seed = seed
        self.total_classes = total_classes
        own_branches = [branch.in_composition(self.composition) for branch in branches]
        network_seed = seed if train_seed is None else train_seed
        networks = [Network(branch, hardware, network_seed, fresh_token) for branch in own_branches]
        self.encoders = [FeatureEncoder(network) for network in networks]
        self.classes = 0
        self.sessions = 0
        self.names = NameFeatures()

    @property
    def networks(self) -> list[Network]:
        return [encoder.network for encoder in self.encoders]

    @property
    def branches(self) -> list[Branch]:
        return [network.branch for network in self.networks]

    @property
    def is_transductive(self) -> bool:
        """Whether a classifier must get all the queries at once."""
        return any(classifier.plugin.transductive for classifier in self.classifiers)

    def fresh_copy(self, hardware: Hardware | None = None) -> "Engine":
        """Return an engine of the same composition that has learned nothing yet."""
        hardware = hardware or self.hardware
        return Engine(self.composition, self.branches, hardware, self.seed, total_classes=self.total_classes)

    def moved_to(self, hardware: Hardware) -> "Engine":
        """Return an engine on other hardware that knows all that this one does."""
        other = self.fresh_copy(hardware)
        other.load_state(self.save_state(), self.classes, self.sessions)
        other.names = self.names
        return other

    def untaught(self, choices: "Engine | None" = None) -> "Engine":
        """Return an engine that shares this one's networks, and whose classifiers have had no session yet.

        They take the settings that those of `choices` have chosen.
        """
        other = self._with_new_classifiers()
        other.classes = other.sessions = 0
        for index, classifier in enumerate(other.classifiers):
            if (branch := other.composition.backbone_trained_by(classifier)) is not None:
                classifier.call("load_state", state=self.networks[branch].exports())
            if choices:
                classifier.plugin.take_choices(choices.classifiers[index].plugin)
        return other

    def _with_new_classifiers(self) -> "Engine":
        other = copy.copy(self)
        other.composition = self.composition.fresh_copy()
        other.classifiers = other.composition.classifiers
        return other

    def with_classifiers(self, state: Mapping[str, Tensor], classes: int, sessions: int) -> "Engine":
        """Return an engine that shares this one's networks, and whose classifiers have a copy of `state`."""
        other = self._with_new_classifiers()
        other.load_classifiers({name: tensor.detach().clone() for name, tensor in state.items()}, classes, sessions)
        return other

    def train(
        self, inputs: Inputs, labels: Sequence[int], class_names: Sequence[str], show_epoch: ShowEpoch = show_to_nobody
    ) -> None:
        """Train the backbones that have trainers on the base session, or take them from the cache."""
        if isinstance(inputs, Tensor):
            return
        for network in self.networks:
            network.train(TrainingSession(inputs, labels, class_names, self.total_classes, show_epoch))
        self.check_exports()

    def check_exports(self) -> None:
        for classifier in self.classifiers:
            self._check_exports_for(classifier)

    def _check_exports_for(self, classifier: Member[Classifier]) -> None:
        """A trainer may leave out what it declares, as one does that loads a file without a head."""
        index = self._sole_branch_of(classifier)
        trainer = None if index is None else self.branches[index].trainer
        if index is None or trainer is None:
            return
        for need in classifier.plugin.needs:
            if need in trainer.plugin.exports and need not in self.networks[index].declared_exports:
                raise FscilError(f"'{classifier.alias}' needs a trained {need}, and '{trainer.alias}' gave none.")

    def encode(self, inputs: Inputs, *, cache: bool = True) -> Features:
        """Return the features of all inputs. Damaged images are named together, once the others are in the cache."""
        if isinstance(inputs, Tensor):
            return Features([inputs.to(self.hardware.device, torch.float32)])
        features, damaged = self.encode_readable(inputs, cache=cache)
        if damaged:
            raise damaged_images_error(problems_of(damaged))
        return features

    def encode_readable(self, images: Sequence[LazyImage], *, cache: bool = True) -> tuple[Features, list[LazyImage]]:
        """Return the features of the images that can be read, and the images that can't."""
        vectors_by_branch = [encoder.encode(images, cache=cache) for encoder in self.encoders]
        readable = []
        damaged = []
        for image in images:
            if all(image.digest in vectors for vectors in vectors_by_branch):
                readable.append(image)
            else:
                damaged.append(image)
        arrays = [np.array([vectors[image.digest] for image in readable]) for vectors in vectors_by_branch]
        return Features([torch.from_numpy(array).to(self.hardware.device) for array in arrays], readable), damaged

    def forget_doubtful_work(self) -> None:
        """Remove a branch's work from the cache if a file that it reads was edited meanwhile.

        Nobody knows whether the plugin read the file before or after the edit.
        """
        for encoder in self.encoders:
            if any(member.edited_files(of_training=True) for member in encoder.network.branch.members):
                encoder.forget_features()
                encoder.network.forget_training()

    def learn(self, features: Features, labels: Sequence[int], class_names: Sequence[str]) -> None:
        """Run the next session. Its labels continue from the classes that are known so far.

        `class_names` are by label. Those of later sessions may be among them, and reach no plugin.
        """
        classes = max(labels) + 1
        check_memory(self.composition, classes, sum(tensor.shape[1] for tensor in features.by_branch))
        self.read_names(class_names[:classes])
        hook = "after_base" if self.sessions == 0 else "on_session"
        for classifier in self.classifiers:
            with self._learning(classifier) as generator:
                session = self._session_for(classifier, features, labels, class_names[:classes], generator)
                classifier.call(hook, session=session)
        self.classes = classes
        self.sessions += 1

    def learn_names(self, names: Sequence[str], like: Features) -> None:
        """Run the next session on its classes' names alone. `like` shows how wide the images' features are."""
        self.composition.check_learns_names_alone()
        self.read_names(names)
        for classifier in self.classifiers:
            with self._learning(classifier):
                classifier.call("add_names", name_features=self._name_features_for(classifier, names, like))
        self.classes += len(names)
        self.sessions += 1

    def read_names(self, names: Sequence[str]) -> None:
        """Encode the new names, if a classifier needs that. One call for all sessions builds a text side only once."""
        if self.composition.readers_of_names:
            self.names = with_names(self.names, names, self.networks)

    @contextlib.contextmanager
    def _learning(self, classifier: Member[Classifier]) -> Iterator[torch.Generator]:
        stream = classifier.plugin.draws_as or classifier.stream
        with self.hardware.seeded(self.seed, stream, self.sessions) as generator, torch.enable_grad(), true_fp32():
            yield generator

    def edit_class(self, hook: str, label: int, features: Features | None = None) -> dict[str, str]:
        """Call `add_shots` or `remove_class` of every classifier. Return by alias why any of them wasn't exact."""
        caveats = {}
        for classifier in self.classifiers:
            arguments: dict[str, object] = {"label": label}
            if features is not None:
                arguments["features"] = self.features_for(classifier, features)
            if caveat := classifier.call(hook, **arguments):
                caveats[classifier.alias] = caveat
        return caveats

    def logits(self, features: Features) -> list[Tensor]:
        """Return each classifier's logits `[N, C]`, in the composition's order."""
        return [self.logits_of(classifier, features) for classifier in self.classifiers]

    def logits_of(self, classifier: Member[Classifier], features: Features) -> Tensor:
        queries = Queries(
            features=self.features_for(classifier, features),
            images=self._images_for(classifier, features),
            device=self.hardware.device,
        )
        with true_fp32():
            return classifier.call_for_scores("predict", (queries.features.shape[0], self.classes), queries=queries)

    def scores(self, features: Features) -> Tensor:
        """Return the aggregator's scores `[N, C]`."""
        return aggregate(self.composition, self.logits(features))

    def joined(self, features: Features) -> Tensor:
        """Return a new tensor `[N, D]` of all branches' features. Several are normalised and weighted first."""
        if len(features.by_branch) == 1:
            return features.by_branch[0].clone()
        weights = [branch.backbone.plugin.weight for branch in self.branches]
        weighted = [weight * F.normalize(raw, dim=1) for weight, raw in zip(weights, features.by_branch, strict=True)]
        return torch.cat(weighted, dim=1)

    def features_for(self, classifier: Member[Classifier], features: Features) -> Tensor:
        """Return a classifier's own copy of the features that it works on."""
        index = self._sole_branch_of(classifier)
        return self.joined(features) if index is None else features.by_branch[index].clone()

    def _sole_branch_of(self, classifier: Member[Classifier]) -> int | None:
        """Return the index of the one branch that a classifier sees, or None if it sees several or none."""
        if len(self.encoders) == 1:
            return 0
        return self.composition.backbone_trained_by(classifier)

    def _images_for(self, classifier: Member[Classifier], features: Features) -> Images | None:
        index = self._sole_branch_of(classifier)
        if index is None or "images" not in classifier.plugin.needs:
            return None
        return self.networks[index].with_images(features.images)

    def _name_features_for(self, classifier: Member[Classifier], names: Sequence[str], like: Features) -> Tensor | None:
        if "name_features" not in classifier.plugin.needs:
            return None
        sole = self._sole_branch_of(classifier)
        widths = {index: rows.shape[1] for index, rows in enumerate(like.by_branch) if sole in (None, index)}
        return self.names.in_columns(names, widths).to(self.hardware.device)

    def _session_for(
        self,
        classifier: Member[Classifier],
        features: Features,
        labels: Sequence[int],
        class_names: Sequence[str],
        generator: torch.Generator,
    ) -> Session:
        index = self._sole_branch_of(classifier)
        seen = features.by_branch if index is None else [features.by_branch[index]]
        exports = {} if index is None else self.networks[index].exports()
        declared_exports = () if index is None else self.networks[index].declared_exports
        return Session(
            features=self.features_for(classifier, features),
            labels=torch.tensor(labels, device=self.hardware.device),
            known=self.classes,
            classes=max(labels) + 1,
            class_names=tuple(class_names),
            name_features=self._name_features_for(classifier, class_names, features),
            total_classes=self.total_classes,
            parts=features.parts or tuple(tensor.shape[1] for tensor in seen),
            exports=exports,
            declared_exports=declared_exports,
            images=self._images_for(classifier, features),
            device=self.hardware.device,
            generator=generator,
        )

    def save_state(self) -> dict[str, Tensor]:
        """Return all that was learned, by the classifiers and by the trainers, under the names of a model file."""
        state = self.save_classifiers()
        for index, network in enumerate(self.networks):
            state |= add_prefix(f"backbone{index}", network.save_state())
        return state

    def save_classifiers(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for index, classifier in enumerate(self.classifiers):
            state |= add_prefix(f"classifier{index}", classifier.call("save_state"))
        return state

    def load_state(self, state: Mapping[str, Tensor], classes: int, sessions: int) -> None:
        for index, network in enumerate(self.networks):
            network.load_state(select_prefix(f"backbone{index}", state))
        self.load_classifiers(state, classes, sessions)

    def load_classifiers(self, state: Mapping[str, Tensor], classes: int, sessions: int) -> None:
        for index, classifier in enumerate(self.classifiers):
            tensors = select_prefix(f"classifier{index}", state)
            on_device = {name: tensor.to(self.hardware.device) for name, tensor in tensors.items()}
            classifier.call("load_state", state=on_device)
        self.classes = classes
        self.sessions = sessions


def aggregate(composition: Composition, logits: Sequence[Tensor]) -> Tensor:
    """Return a composition's scores `[N, C]`, from the logits of its classifiers."""
    images, classes = logits[0].shape
    return composition.aggregator.call_for_scores("aggregate", (images, classes), logits=tempered(composition, logits))


def tempered(composition: Composition, logits: Sequence[Tensor]) -> dict[str, Tensor]:
    """Return the classifiers' logits as the aggregator gets them."""
    pairs = zip(composition.classifiers, logits, strict=True)
    return {classifier.alias: values / classifier.plugin.temperature for classifier, values in pairs}
