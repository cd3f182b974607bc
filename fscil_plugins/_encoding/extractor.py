"""One backbone's network: built on demand, and trained once for each recipe, data and seed."""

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

from .._composition import Part
from .._errors import FscilError
from .._files import cache_folder, content_key
from .._hardware import Hardware, keep_freed_memory
from .._images.batches import Images
from .._images.picture import Picture
from .._records import Checkpoints, Training
from .._tensors import load_if_whole, prefixed, save_tensors, under
from .setup import Setup


class Encoding(nn.Module):
    """A network under the `encode` hook of its trainer, or else of its backbone."""

    def __init__(self, network: nn.Module, part: Part) -> None:
        super().__init__()
        self.network = network
        self.member = part.trainer if part.trainer and part.trainer.implements("encode") else part.backbone

    def forward(self, images: list[Tensor]) -> Tensor:
        features: Tensor = self.member.call("encode", network=self.network, images=images[0])
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != images[0].shape[0]:
            raise FscilError(f"'{self.member.alias}' must return features [images, dimensions] from encode.")
        return features


class Extractor:
    def __init__(self, part: Part, setup: Setup, hardware: Hardware, seed: int) -> None:
        self.part, self.setup, self.hardware, self.seed = part, setup, hardware, seed
        self.trained: dict[str, Tensor] = {}
        self.trained_now = False
        self._trained_digest = ""

    @property
    def exports(self) -> dict[str, Tensor]:
        return under("trainer", self.trained)

    @property
    def identity(self) -> list[object]:
        """All that the features depend on, but for the image and the precision."""
        recipes = [member.recipe for member in self.part.members]
        return [recipes, self.setup.digest, attrs.asdict(self.setup.preprocessing), self._trained_digest]

    def _build(self) -> nn.Module:
        backbone, trainer = self.part.backbone, self.part.trainer
        with self.hardware.seeded(self.seed, backbone.alias), torch.device("cpu"):
            with backbone.blamed("build"):
                network = backbone.plugin.build(self.setup.weights, self.setup.preprocessing.size)
            if trainer:
                trainer.call("prepare_network", network=network)
        return network.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @functools.cached_property
    def network(self) -> nn.Module:
        network = self._build()
        if self.trained:
            network.load_state_dict(under("network", self.trained))
        return network.eval()

    def images(self, pictures: Sequence[Picture]) -> Images:
        return Images(pictures, self.setup.preprocessing, self.hardware.device, lambda: copy.deepcopy(self.network))

    def trained_file(self, pictures: Sequence[Picture], labels: Sequence[int]) -> Path:
        """Where the cache keeps this recipe's result."""
        assert self.part.trainer
        randomness = [self.seed, self.part.backbone.alias, self.part.trainer.alias]
        arithmetic = [self.hardware.device.type, self.hardware.precision == "bf16"]
        data = [[picture.digest for picture in pictures], list(labels)]
        return cache_folder("trained") / f"{content_key(self.identity, randomness, arithmetic, data)}.safetensors"

    def train(self, pictures: Sequence[Picture], labels: Sequence[int]) -> None:
        if not self.part.trainer:
            return
        file = self.trained_file(pictures, labels)
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            if (state := load_if_whole(file)) is None:
                checkpoints = file.with_suffix(".checkpoints")
                save_tensors(file, self._train(pictures, labels, Checkpoints(checkpoints)))
                shutil.rmtree(checkpoints, ignore_errors=True)
                state, self.trained_now = load_if_whole(file), True
        assert state is not None
        self.adopt(state)

    def _train(self, pictures: Sequence[Picture], labels: Sequence[int], store: Checkpoints) -> dict[str, Tensor]:
        trainer, device = self.part.trainer, self.hardware.device
        assert trainer
        logger.info("Training {} with {} on {} images", self.part.backbone.alias, trainer.alias, len(pictures))
        network = self._build()
        keep_freed_memory()
        with self.hardware.seeded(self.seed, trainer.alias, "train_base") as generator, torch.enable_grad():
            training = Training(
                network=network,
                dimensions=self.setup.weights.dimensions,
                images=Images(pictures, self.setup.preprocessing, device, lambda: copy.deepcopy(network).eval()),
                labels=torch.tensor(labels, device=device),
                classes=max(labels) + 1,
                checkpoints=store,
                bf16=self.hardware.precision == "bf16",
                device=device,
                generator=generator,
            )
            trainer.call("train_base", training=training)
        state = prefixed("network", network.state_dict()) | prefixed("trainer", trainer.call("save_state"))
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise FscilError(f"'{trainer.alias}' left NaN or infinite weights. Lower its learning rate.")
        return state

    def adopt(self, state: Mapping[str, Tensor]) -> None:
        """Take on a trained network and its trainer's state, from the cache or from a model file."""
        if not self.part.trainer:
            return
        self.trained = dict(state)
        digest = hashlib.sha256()
        for name in sorted(state):
            digest.update(name.encode() + state[name].reshape(-1).view(torch.uint8).numpy().tobytes())
        self._trained_digest = digest.hexdigest()
        exports = {name: tensor.to(self.hardware.device, copy=True) for name, tensor in self.exports.items()}
        self.part.trainer.call("load_state", state=exports)
