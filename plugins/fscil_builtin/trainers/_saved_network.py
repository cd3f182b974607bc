"""Finds the encoder and the head in a checkpoint of CEC's code base, of one of its forks, or of this project."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from torch import Tensor, nn

from fscil_plugins import FscilError

from .._network_files import read_checkpoint, require_exact_fit
from ..backbones.resnet20 import cec_key

# Where a file has its tensors: in CEC and most forks, in ALICE, in BiDist, and in other training scripts.
_WRAPPERS = ("params", "state_dict", "state", "model_state_dict", "model", "net")

# What comes before the encoder's keys: in ALICE, in SAVC, in BiDist, in this project's cache, and in CEC and most
# forks. ALICE has a second copy under CEC's prefix, so that one comes last.
_ENCODER_PREFIXES = ("backbone.", "encoder_q.", "feature.", "network.", "encoder.")

# A head for all classes, in CEC and most forks and in CLOSER, and one for the base classes alone, in BiDist and in this
# project's cache. ALICE's head is of no use here, since it works on a projection of the features.
_WHOLE_HEAD_KEYS = ("fc.weight", "classifier.weight")
_BASE_HEAD_KEYS = ("base_weight", "trainer.head")
_BIAS_KEYS = ("fc.bias", "classifier.bias")

# Data-parallel training and torch.compile put these into the keys, before whichever module they wrap.
_WRAPPING_MODULES = re.compile(r"\b(module|_orig_mod)\.")

# SAVC's head has a row for each class in each of its views. These are its numbers on CIFAR-100, CUB and miniImageNet.
_SAVC_VIEWS_BY_ROWS = {200: 2, 400: 2, 1200: 12}

# Some forks leave ImageNet's classifier or a projector inside the encoder, where the features don't pass through it.
_UNUSED_IN_ENCODER = "fc."


@attrs.frozen
class SavedNetwork:
    """What a checkpoint holds.

    Attributes:
        path: the file.
        encoder: the encoder's state dict, with the file's own keys.
        head: the head's weights `[rows, D]`, or None if the file has none.
        head_may_have_later_classes: whether the head is of a kind that has a row for every class of a benchmark.
        head_has_bias: whether the head has a bias too, which no classifier here takes.
        is_from_fscil: whether this project wrote it. Its heads score by dot products, and the field's by cosines.
        base_classes: the names of the classes that it was trained on. Only this project's exports have them.
        preprocessing: the fields of the test transform that belongs to it. Only this project's exports have them.
        images_seen: the marks of the images that it was trained on, or None if the file doesn't list them.
    """

    path: Path
    encoder: Mapping[str, Tensor]
    head: Tensor | None
    head_may_have_later_classes: bool
    head_has_bias: bool
    is_from_fscil: bool
    base_classes: Sequence[str]
    preprocessing: Mapping[str, Any]
    images_seen: Sequence[int] | None

    @classmethod
    def read(cls, path: Path) -> "SavedNetwork":
        if not path.is_file():
            raise FscilError(f"There is no file {path}.")
        checkpoint = read_checkpoint(path)
        tensors = _tensors_of(checkpoint)
        if not tensors:
            raise FscilError(f"{path} holds no network's weights. Its entries are {list(checkpoint)}.")
        if any(key.partition(".")[0] == "centroids" for key in tensors):
            raise FscilError(f"{path} is a whole model. `fscil export {path} --weights OUT.pth` writes its network.")
        return cls(
            path=path,
            encoder=_encoder_of(tensors),
            head=_head_of(tensors),
            head_may_have_later_classes=tensors.keys().isdisjoint(_BASE_HEAD_KEYS),
            head_has_bias=not tensors.keys().isdisjoint(_BIAS_KEYS),
            is_from_fscil="base_classes" in checkpoint or "trainer.head" in tensors,
            base_classes=checkpoint.get("base_classes", ()),
            preprocessing=checkpoint.get("preprocessing", {}),
            images_seen=(checkpoint["images_seen"].tolist() or None) if "images_seen" in checkpoint else None,
        )

    def load_into(self, network: nn.Module) -> None:
        """Replace all of a network's weights, or name the keys that don't fit. Both sides go by CEC's names."""
        state = {cec_key(key): value for key, value in self.encoder.items()}
        require_exact_fit({cec_key(key): value for key, value in network.state_dict().items()}, state, self.path)
        network.load_state_dict({key: state.get(cec_key(key), value) for key, value in network.state_dict().items()})


def _tensors_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    wrapped = (checkpoint[key] for key in _WRAPPERS if isinstance(checkpoint.get(key), Mapping))
    state = next(wrapped, checkpoint)
    return {_WRAPPING_MODULES.sub("", str(key)): value for key, value in state.items() if isinstance(value, Tensor)}


def _encoder_of(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the encoder's entries. A file in which no key has an encoder's prefix is an encoder alone."""
    prefix = next((prefix for prefix in _ENCODER_PREFIXES if any(key.startswith(prefix) for key in tensors)), "")
    encoder = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
    return {key: value for key, value in encoder.items() if not key.startswith(_UNUSED_IN_ENCODER)}


def _head_of(tensors: Mapping[str, Tensor]) -> Tensor | None:
    head = next((tensors[key] for key in _WHOLE_HEAD_KEYS + _BASE_HEAD_KEYS if key in tensors), None)
    is_savc = any(key.startswith("encoder_q.") for key in tensors)
    if head is None or not is_savc:
        return head
    views = _SAVC_VIEWS_BY_ROWS.get(len(head))
    return head[::views] if views else None  # Each class's first view is the plain image.
