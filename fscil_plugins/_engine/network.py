"""One branch's network. It is built on demand, and trained once per recipe, data and seed."""

import copy
import functools
import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import torch
from filelock import FileLock
from loguru import logger
from torch import Tensor, nn

from .._common.digests import digest_of
from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._common.tensors import add_prefix, load_if_whole, save_tensors, select_prefix
from .._data.images import Images
from .._data.lazy_image import LazyImage
from ..hookspecs import Checkpoints, Training
from .branch import Branch
from .hardware import Hardware, keep_freed_memory


class Network:
    """The torch module of one branch, with the result of its training if it has a trainer.

    Attributes:
        trained_state: the module's weights under "network.", and the trainer's learned state under "trainer.". It is
            empty for a frozen backbone, and before training.
        trained_here: whether this object did the training, and didn't find it in the cache or in a model file.
    """

    def __init__(self, branch: Branch, hardware: Hardware, seed: int) -> None:
        self.branch = branch
        self.hardware = hardware
        self.seed = seed
        self.trained_state: dict[str, Tensor] = {}
        self.trained_here = False
        self._trained_digest = ""

    @functools.cached_property
    def module(self) -> nn.Module:
        """The module in evaluation mode. A run whose features are all cached never builds it."""
        module = self.build()
        if self.trained_state:
            module.load_state_dict(select_prefix("network", self.trained_state))
        return module.eval()

    @property
    def identity(self) -> list[object]:
        """All that the features depend on, except for the image and the precision."""
        recipes = [member.recipe for member in self.branch.members]
        return [recipes, self.branch.weights_digest, attrs.asdict(self.branch.preprocessing), self._trained_digest]

    def exports(self) -> dict[str, Tensor]:
        """Return a copy of the trainer's learned state, on the device."""
        state = select_prefix("trainer", self.trained_state)
        return {name: tensor.to(self.hardware.device, copy=True) for name, tensor in state.items()}

    def with_images(self, images: Sequence[LazyImage]) -> Images:
        """Return the record through which a classifier reaches some images, and its own copy of this network."""
        return Images(images, self.branch.preprocessing, self.hardware.device, lambda: copy.deepcopy(self.module))

    def build(self) -> nn.Module:
        """Return a new module as it is before training, on the device."""
        backbone = self.branch.backbone
        with self.hardware.seeded(self.seed, backbone.alias), torch.device("cpu"):
            with backbone.named_in_errors("build"):
                module = backbone.plugin.build(self.branch.weights, self.branch.preprocessing.size)
            if self.branch.trainer:
                self.branch.trainer.call("prepare_network", network=module)
        return module.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, images: Sequence[LazyImage], labels: Sequence[int]) -> None:
        """Train on the base session, unless the cache has the result. A frozen backbone stays as it is."""
        if not self.branch.trainer:
            return
        file = self._trained_file(images, labels)
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            state = load_if_whole(file)
            if state is None:
                checkpoint_folder = file.with_suffix(".checkpoints")
                save_tensors(file, self._run_trainer(images, labels, Checkpoints(checkpoint_folder)))
                shutil.rmtree(checkpoint_folder, ignore_errors=True)
                self.trained_here = True
                state = load_if_whole(file)
        assert state is not None
        self.load_trained_state(state)

    def load_cached_training(self, images: Sequence[LazyImage], labels: Sequence[int]) -> bool:
        """Take the result of training from the cache, without ever training. Return whether the cache had it."""
        state = load_if_whole(self._trained_file(images, labels))
        if state is not None:
            self.load_trained_state(state)
        return state is not None

    def load_trained_state(self, state: Mapping[str, Tensor]) -> None:
        """Take the trained weights and the trainer's state, from the cache or from a model file."""
        if not self.branch.trainer:
            return
        self.trained_state = dict(state)
        self._trained_digest = _digest_of_tensors(state)
        self.branch.trainer.call("load_state", state=self.exports())

    def _trained_file(self, images: Sequence[LazyImage], labels: Sequence[int]) -> Path:
        """Return where the cache keeps the result of training on these images."""
        assert self.branch.trainer
        randomness = [self.seed, self.branch.backbone.alias, self.branch.trainer.alias]
        arithmetic = [self.hardware.device.type, self.hardware.precision == "bf16"]
        data = [[image.digest for image in images], list(labels)]
        return cache_folder("trained") / f"{digest_of(self.identity, randomness, arithmetic, data)}.safetensors"

    def _run_trainer(
        self, images: Sequence[LazyImage], labels: Sequence[int], checkpoints: Checkpoints
    ) -> dict[str, Tensor]:
        trainer = self.branch.trainer
        assert trainer
        device = self.hardware.device
        logger.info("Training {} with {} on {} images", self.branch.alias, trainer.alias, len(images))
        module = self.build()
        keep_freed_memory()
        with self.hardware.seeded(self.seed, trainer.alias, "train_base") as generator, torch.enable_grad():
            training = Training(
                network=module,
                dimensions=self.branch.weights.dimensions,
                images=Images(images, self.branch.preprocessing, device, lambda: copy.deepcopy(module).eval()),
                labels=torch.tensor(labels, device=device),
                classes=max(labels) + 1,
                checkpoints=checkpoints,
                bf16=self.hardware.precision == "bf16",
                device=device,
                generator=generator,
            )
            trainer.call("train_base", training=training)
        state = add_prefix("network", module.state_dict()) | add_prefix("trainer", trainer.call("save_state"))
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise FscilError(f"'{trainer.alias}' left NaN or infinite weights. Lower its learning rate.")
        return state


class EncodeHook(nn.Module):
    """A network as a module that goes through the `encode` hook: its trainer's, or else its backbone's."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.module
        trainer = network.branch.trainer
        self.member = trainer if trainer and trainer.implements("encode") else network.branch.backbone

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """Return the features of one batch. It comes in a list, as the inputs of every exported module do."""
        (images,) = inputs
        features: Tensor = self.member.call("encode", network=self.network, images=images)
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != images.shape[0]:
            raise FscilError(f"'{self.member.alias}' must return features [images, dimensions] from encode.")
        return features


def _digest_of_tensors(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
