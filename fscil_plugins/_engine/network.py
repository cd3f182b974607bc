"""One branch's network. It is built on demand, and trained once per recipe, data and seed."""

import contextlib
import copy
import functools
import shutil
from collections.abc import Iterator, Mapping, Sequence

import attrs
import torch
from loguru import logger
from torch import Tensor, nn

from .._common.cache import CacheEntry
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.tensors import add_prefix, checksum, load_if_whole, save_tensors, select_prefix
from .._data.images import Images
from .._data.lazy_image import LazyImage
from ..hookspecs import Checkpoints, Training
from .branch import Branch
from .hardware import Hardware, keep_freed_memory
from .old_checkpoints import take_over_old_checkpoints


class Network:
    """The torch module of one branch, with the result of its training if it has a trainer.

    Attributes:
        trained_state: the module's weights under "network.", and the trainer's learned state under "trainer.". It is
            empty for a frozen backbone, and before training.
        trained_here: whether this object did the training, and didn't find it in the cache or in a model file.
        fresh_token: the token of `--fresh`, as `CacheEntry` describes it.
    """

    def __init__(self, branch: Branch, hardware: Hardware, seed: int, fresh_token: str | None = None) -> None:
        self.branch = branch
        self.hardware = hardware
        self.seed = seed
        self.fresh_token = fresh_token
        self.trained_state: dict[str, Tensor] = {}
        self.trained_here = False
        self._trained_digest = ""
        self._trained_entry: CacheEntry | None = None

    @functools.cached_property
    def module(self) -> nn.Module:
        """The module in evaluation mode. A run whose features are all cached never builds it."""
        module = self.build()
        if self.trained_state:
            with self.branch.backbone.named_in_errors("loading its trained weights"):
                module.load_state_dict(select_prefix("network", self.trained_state))
        return module.eval()

    @property
    def identity(self) -> list[object]:
        """All that the features depend on, except for the image and the hardware."""
        branch = self.branch
        recipes = [member.recipe for member in branch.members]
        random_weights = self._trained_digest if branch.trainer else branch.frozen_seed
        return [recipes, branch.weights_digest, attrs.asdict(branch.preprocessing), random_weights]

    @contextlib.contextmanager
    def encoding(self) -> Iterator[None]:
        """Wrap the encoding of images, so that a layer which is drawn on first use is the same in every process."""
        with self.hardware.seeded(*self.branch.frozen_seed, "encode"), self.hardware.true_fp32():
            yield

    def exports(self) -> dict[str, Tensor]:
        """Return a copy of the trainer's learned state, on the device."""
        state = select_prefix("trainer", self.trained_state)
        return {name: tensor.to(self.hardware.device, copy=True) for name, tensor in state.items()}

    @property
    def declared_exports(self) -> tuple[str, ...]:
        """The names that the trainer declares as its exports, of those that it has set."""
        if not self.branch.trainer:
            return ()
        fields = {name.partition(".")[0] for name in select_prefix("trainer", self.trained_state)}
        return tuple(name for name in self.branch.trainer.plugin.exports if name.partition(".")[0] in fields)

    def with_images(self, images: Sequence[LazyImage]) -> Images:
        """Return the record through which a classifier reaches some images, and its own copy of this network."""
        return Images(images, self.branch.preprocessing, self.hardware.device, lambda: copy.deepcopy(self.module))

    def build(self) -> nn.Module:
        """Return a new module as it is before training, on the device."""
        backbone = self.branch.backbone
        randomness = (self.seed, backbone.alias) if self.branch.trainer else self.branch.frozen_seed
        with self.hardware.seeded(*randomness), torch.device("cpu"):
            with backbone.named_in_errors("build"):
                module = backbone.plugin.build(self.branch.weights, self.branch.preprocessing.size)
            if self.branch.trainer:
                self.branch.trainer.call("prepare_network", network=module)
        return module.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, images: Sequence[LazyImage], labels: Sequence[int]) -> None:
        """Train on the base session, unless the cache has the result. A frozen backbone stays as it is."""
        if not self.branch.trainer:
            return
        entry = self._trained_entry = self._cache_entry(images, labels)
        file = entry.path(".safetensors")
        checkpoint_folder = entry.path(".checkpoints")
        with entry.locked():
            state = load_if_whole(file)
            if state is None:
                if not self.fresh_token:
                    take_over_old_checkpoints(self.branch, self._circumstances(images, labels), checkpoint_folder)
                save_tensors(file, self._run_trainer(images, labels, Checkpoints(checkpoint_folder)))
                self.trained_here = True
                state = load_if_whole(file)
            shutil.rmtree(checkpoint_folder, ignore_errors=True)
        assert state is not None
        self.load_trained_state(state)

    def forget_training(self) -> None:
        """Remove the result of training from the cache."""
        if self._trained_entry:
            self._trained_entry.remove()

    def load_cached_training(self, images: Sequence[LazyImage], labels: Sequence[int]) -> bool:
        """Take the result of training from the cache, without ever training. Return whether the cache had it."""
        state = load_if_whole(self._cache_entry(images, labels).path(".safetensors"))
        if state is not None:
            self.load_trained_state(state)
        return state is not None

    def load_trained_state(self, state: Mapping[str, Tensor]) -> None:
        """Take the trained weights and the trainer's state, from the cache or from a model file."""
        if not self.branch.trainer:
            return
        self.trained_state = dict(state)
        self._trained_digest = checksum({name: tensor.cpu() for name, tensor in state.items()}, {})
        self.branch.trainer.call("load_state", state=self.exports())

    def _cache_entry(self, images: Sequence[LazyImage], labels: Sequence[int]) -> CacheEntry:
        """Return where the cache keeps the result of training on these images."""
        return CacheEntry("trained", digest_of(self.identity, *self._circumstances(images, labels)), self.fresh_token)

    def _circumstances(self, images: Sequence[LazyImage], labels: Sequence[int]) -> list[object]:
        """Return all that a training depends on, beside the branch."""
        assert self.branch.trainer
        randomness = [self.seed, self.branch.backbone.alias, self.branch.trainer.alias]
        arithmetic = [self.hardware.device.type, self.hardware.precision == "bf16"]
        data = [[image.digest for image in images], list(labels)]
        return [randomness, arithmetic, data]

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
            with self.hardware.true_fp32():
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
