"""What a checkpoint says beside its network: its head, its classes and its images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from torch import Tensor, nn

from fscil_plugins import FscilError

from .._saved_weights import SavedWeights, StateDict, prefixes_of
from ..backbones.resnet20 import cec_key

# A head for all classes, in CEC and most forks and in CLOSER, and one for the base classes alone, in BiDist and in this
# project's cache. ALICE's head is of no use here, since it works on a projection of the features.
_WHOLE_HEAD_KEYS = ("fc.weight", "classifier.weight")
_BASE_HEAD_KEYS = ("base_weight", "trainer.head")
_BIAS_KEYS = ("fc.bias", "classifier.bias")

# SAVC's head has a row for each class in each of its views. These are its numbers on CIFAR-100, CUB and miniImageNet.
_SAVC_VIEWS_BY_ROWS = {200: 2, 400: 2, 1200: 12}

# Some forks leave ImageNet's classifier or a projector inside the encoder, where the features don't pass through it.
_ENCODER_PREFIXES = ("backbone.", "encoder_q.", "feature.", "network.", "encoder.")


@attrs.frozen
class SavedNetwork:
    """What a checkpoint holds.

    Attributes:
        path: the file.
        weights: all its tensors.
        head: the head's weights `[rows, D]`, or None if the file has none.
        head_may_have_later_classes: whether the head is of a kind that has a row for every class of a benchmark.
        head_has_bias: whether the head has a bias too, which no classifier here takes.
        is_from_fscil: whether this project wrote it. Its heads score by dot products, and the field's by cosines.
        base_classes: the names of the classes that it was trained on. Only this project's exports have them.
        preprocessing: the fields of the test transform that belongs to it. Only this project's exports have them.
        images_seen: the marks of the images that it was trained on, or None if the file doesn't list them.
    """

    path: Path
    weights: SavedWeights
    head: Tensor | None
    head_may_have_later_classes: bool
    head_has_bias: bool
    is_from_fscil: bool
    base_classes: Sequence[str]
    preprocessing: Mapping[str, Any]
    images_seen: Sequence[int] | None

    @classmethod
    def read(cls, path: Path, entry: str | None = None) -> "SavedNetwork":
        if not path.is_file():
            raise FscilError(f"There is no file {path}.")
        weights = SavedWeights(path, entry)
        if any(key.partition(".")[0] == "centroids" for key in weights.tensors):
            raise FscilError(f"{path} is a whole model. `fscil export {path} --weights OUT.pth` writes its network.")
        return cls._at(weights, weights.first_key)

    @classmethod
    def _at(cls, weights: SavedWeights, place: str) -> "SavedNetwork":
        """`place` is a key or the prefix of the network."""
        checkpoint, tensors = weights.checkpoint, _beside_the_network(weights, place)
        return cls(
            path=weights.path,
            weights=weights,
            head=_head_of(tensors),
            head_may_have_later_classes=tensors.keys().isdisjoint(_BASE_HEAD_KEYS),
            head_has_bias=not tensors.keys().isdisjoint(_BIAS_KEYS),
            is_from_fscil="base_classes" in checkpoint or "trainer.head" in tensors,
            base_classes=checkpoint.get("base_classes", ()),
            preprocessing=checkpoint.get("preprocessing", {}),
            images_seen=(checkpoint["images_seen"].tolist() or None) if "images_seen" in checkpoint else None,
        )

    def load_into(self, network: nn.Module) -> "SavedNetwork":
        """Replace all of a network's weights, and return what the file has beside those. Both go by CEC's names."""
        own = network.state_dict()
        prefix, state = self.weights.state_for(_with_cec_keys(own), _with_cec_keys)
        network.load_state_dict({key: state.get(cec_key(key), value) for key, value in own.items()})
        return self._at(self.weights, prefix)


def _with_cec_keys(state: StateDict) -> StateDict:
    return {cec_key(key): value for key, value in state.items()}


def _beside_the_network(weights: SavedWeights, place: str) -> StateDict:
    """Return the tensors of the innermost module that holds the network and a head, under that module's own keys."""
    for prefix in reversed(prefixes_of(place)):
        has_head = any(prefix + key in weights.tensors for key in _WHOLE_HEAD_KEYS + _BASE_HEAD_KEYS)
        if has_head and not prefix.endswith(_ENCODER_PREFIXES):
            return {key.removeprefix(prefix): one for key, one in weights.tensors.items() if key.startswith(prefix)}
    return {}


def _head_of(tensors: Mapping[str, Tensor]) -> Tensor | None:
    head = next((tensors[key] for key in _WHOLE_HEAD_KEYS + _BASE_HEAD_KEYS if key in tensors), None)
    is_savc = any(key.startswith("encoder_q.") for key in tensors)
    if head is None or not is_savc:
        return head
    views = _SAVC_VIEWS_BY_ROWS.get(len(head))
    return head[::views] if views else None  # Each class's first view is the plain image.
