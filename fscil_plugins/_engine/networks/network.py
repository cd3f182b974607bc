"""One branch's network. It is built on demand, and trained once per recipe, data and seed.

A later session's training doesn't change a `Network`, but leads to a new one.
"""

import contextlib
import copy
import functools
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import torch
from loguru import logger
from torch import Tensor, nn

from ..._common.cache import CacheEntry, optional_write
from ..._common.digests import digest_of
from ..._common.errors import NotFiniteError
from ..._common.scratch import scratch_folder
from ..._common.tensors import add_prefix, as_stored, checksum, select_prefix
from ..._data.images import Images
from ..._data.kept_crops import KeptCrops
from ..._data.lazy_image import LazyImage
from ..._plugins.kinds import Trainer
from ..._plugins.member import Member
from ...hookspecs import Checkpoints
from ..hardware import Hardware
from ..true_fp32 import true_fp32
from .branch import Branch
from .trained_file import TrainingResult
from .trainer_run import TrainerRun
from .training_session import TrainingSession


class Network:
    """The torch module of one branch, with the result of its training if it has a trainer.

    Attributes:
        earlier: if the branch has several trainers, the network as the last but one leaves it.
        trained_state: the weights that training changed under "network.", and the trainer's learned state under
            "trainer.". It is empty for a frozen backbone, and before training.
        trainings_run: the number of its sessions that this process has trained.
        trainings_found: the number of those whose result was in the cache.
        fresh_token: the token of `--fresh`, as `CacheEntry` describes it.
    """

    def __init__(self, branch: Branch, hardware: Hardware, seed: int, fresh_token: str | None = None) -> None:
        self.branch = branch
        self.hardware = hardware
        self.seed = seed
        self.fresh_token = fresh_token
        earlier_branch = branch.before_last_trainer
        self.earlier: Network | None = None
        if earlier_branch:
            self.earlier = Network(earlier_branch, hardware, seed, fresh_token)
        self.trained_state: dict[str, Tensor] = {}
        self.trainings_run = 0
        self.trainings_found = 0
        self._curve: list[dict[str, Any]] = []
        self._trained_digest = ""
        self._trained_entries: tuple[CacheEntry, ...] = ()
        self._crops = KeptCrops(branch.preprocessing)  # Each session asks for the earlier ones' test images again.

    @functools.cached_property
    def module(self) -> nn.Module:
        """The module in evaluation mode. A run whose features are all cached never builds it."""
        module = self.build()
        if trained_weights := select_prefix("network", self.trained_state):
            with self.branch.backbone.named_in_errors("loading its trained weights"):
                unchanged_weights = module.state_dict() if self._starts_pretrained else {}
                module.load_state_dict(unchanged_weights | trained_weights)
        return module.eval()

    @property
    def is_built(self) -> bool:
        return "module" in vars(self)

    @property
    def trained_names(self) -> set[str]:
        """The names of the weights that its trainers have changed. Loading is no training."""
        earlier = self.earlier.trained_names if self.earlier else set()
        only_loads = self.branch.trainer and self.branch.trainer.plugin.only_loads
        return earlier if only_loads else earlier | select_prefix("network", self.trained_state).keys()

    @property
    def _starts_pretrained(self) -> bool:
        return bool(self.branch.weights.file or self.earlier)

    @property
    def identity(self) -> list[object]:
        """All that the features depend on, except for the image and the hardware."""
        random_weights = self._trained_digest if self.branch.trainer else self.branch.frozen_seed
        return [*self.branch.recipe, random_weights]

    @property
    def curves(self) -> dict[str, list[dict[str, Any]]]:
        """A row for each epoch, by the alias of each trainer."""
        curves = self.earlier.curves if self.earlier else {}
        return curves | {self.branch.trainer.alias: self._curve} if self.branch.trainer else curves

    @contextlib.contextmanager
    def encoding(self) -> Iterator[None]:
        """Wrap the encoding of images, so that a layer which is drawn on first use is the same in every process."""
        with self.hardware.seeded(*self.branch.frozen_seed, "encode"), true_fp32():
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
        preprocessing, device = self.branch.preprocessing, self.hardware.device
        return Images(images, preprocessing, device, lambda: copy.deepcopy(self.module), self._crops)

    def build(self, seed: int | None = None) -> nn.Module:
        """Return a new module as it is before its last trainer works on it, on the device."""
        backbone = self.branch.backbone
        seed = self.seed if seed is None else seed
        randomness = (seed, backbone.stream) if self.branch.trainer else self.branch.frozen_seed
        with self.hardware.seeded(*randomness), torch.device("cpu"):
            if self.earlier:
                module = copy.deepcopy(self.earlier.module).cpu().train()
            else:
                with backbone.named_in_errors("build"):
                    module = backbone.plugin.build(self.branch.weights, self.branch.preprocessing.size)
            if self.branch.trainer:
                self.branch.trainer.call("prepare_network", network=module)
        return module.to(self.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, session: TrainingSession) -> None:
        """Train on the base session, unless the cache has the result. A frozen backbone stays as it is."""
        if not self.branch.trainer:
            return
        if self.earlier:
            self.earlier.train(session)
        self._take(self._cached(self._cache_entry(session), functools.partial(self._train_base, session)))

    def train_later(self, session: TrainingSession, seed: int, *, cache: bool) -> TrainingResult:
        """Return what `train_session` makes of this network, for `with_result`. Its curve has all sessions so far."""
        train = functools.partial(self._train_later, session, seed)
        if cache:
            result = self._cached(self._later_cache_entry(session, seed), train)
        else:
            with scratch_folder() as folder:
                result = train(Checkpoints(folder))
        return TrainingResult(result.state, self._curve + result.curve)

    def with_result(self, result: TrainingResult) -> "Network":
        """Return the network that a later session's training has left. It has a trainer of its own."""
        *others, trainer = self.branch.trainers
        later = copy.copy(self)
        vars(later).pop("module", None)
        later.branch = attrs.evolve(self.branch, trainers=[*others, trainer.fresh_copy()])
        later._take(result)
        return later

    def _cached(self, entry: CacheEntry, train: Callable[[Checkpoints], TrainingResult]) -> TrainingResult:
        self._trained_entries += (entry,)
        file = entry.path(".safetensors")
        checkpoint_folder = entry.path(".checkpoints")
        with entry.locked():
            if result := TrainingResult.read(file):
                self.trainings_found += 1
            else:
                result = train(Checkpoints(checkpoint_folder))
                self.trainings_run += 1
                with optional_write():
                    result.write(file)
            if file.exists():
                shutil.rmtree(checkpoint_folder, ignore_errors=True)
        return result

    def forget_training(self) -> None:
        """Remove the results of training from the cache."""
        if self.earlier:
            self.earlier.forget_training()
        for entry in self._trained_entries:
            entry.remove()

    def load_cached_training(self, session: TrainingSession) -> bool:
        """Take the result of training from the cache, without ever training. Return whether the cache had it."""
        if self.earlier and not self.earlier.load_cached_training(session):
            return False
        result = TrainingResult.read(self._cache_entry(session).path(".safetensors"))
        if result is not None:
            self._take(result)
        return result is not None

    def take_training_of(self, other: "Network") -> None:
        """Take the result of training from a network of an equal branch."""
        if self.earlier and other.earlier:
            self.earlier.take_training_of(other.earlier)
        if self.branch.trainer:
            self.trained_state, self._curve = other.trained_state, other._curve
            self._trained_digest = other._trained_digest
            self.branch.trainer.call("load_state", state=self.exports())

    def save_state(self) -> dict[str, Tensor]:
        """Return what all the branch's trainers left, for a model file."""
        return self.trained_state | add_prefix("earlier", self.earlier.save_state() if self.earlier else {})

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        if self.earlier:
            self.earlier.load_state(select_prefix("earlier", state))
        if self.branch.trainer:
            own_state = {name: tensor for name, tensor in state.items() if not name.startswith("earlier.")}
            self._take(TrainingResult(own_state, curve=[]))

    def _take(self, result: TrainingResult) -> None:
        assert self.branch.trainer
        self.trained_state = result.state
        self._curve = result.curve
        self._trained_digest = checksum({name: tensor.cpu() for name, tensor in self.save_state().items()}, {})
        self.branch.trainer.call("load_state", state=self.exports())

    def _cache_entry(self, session: TrainingSession) -> CacheEntry:
        """Return where the cache keeps the result of training on this session. Wrappers don't affect it."""
        recipe = attrs.evolve(self.branch, wrappers=()).recipe
        start = self.earlier._trained_digest if self.earlier else ""
        key = digest_of([*recipe, start], *self._circumstances(session, self.seed))
        return CacheEntry("trained", key, self.fresh_token)

    def _later_cache_entry(self, session: TrainingSession, seed: int) -> CacheEntry:
        assert self.branch.trainer
        recipe = [*attrs.evolve(self.branch, wrappers=()).recipe, self.branch.trainer.session_recipe]
        key = digest_of([*recipe, self._trained_digest], session.number, *self._circumstances(session, seed))
        return CacheEntry("trained", key, self.fresh_token)

    def _circumstances(self, session: TrainingSession, seed: int) -> list[object]:
        """Return all that a training depends on, beside the branch."""
        trainer = self.branch.trainer
        assert trainer
        randomness = [seed, self.branch.backbone.stream, trainer.stream]
        arithmetic = [self.hardware.device.type, self.hardware.precision == "bf16"]
        return [randomness, arithmetic, session.content(trainer.plugin.reads)]

    def _train_base(self, session: TrainingSession, checkpoints: Checkpoints) -> TrainingResult:
        trainer = self.branch.trainer
        assert trainer
        if trainer.plugin.only_loads:
            logger.info("Loading the weights of {} with {}", self.branch.alias, trainer.alias)
        elif trainer.implements("train_base"):
            logger.info("Training {} with {} on {} images", self.branch.alias, trainer.alias, len(session.images))
        return self._run_trainer(trainer, self.build(), session, self.seed, checkpoints)

    def _train_later(self, session: TrainingSession, seed: int, checkpoints: Checkpoints) -> TrainingResult:
        """A new trainer does it, so that the result is the same whether or not the sessions before were cached."""
        assert self.branch.trainer
        trainer = self.branch.trainer.fresh_copy()
        trainer.call("load_state", state=self.exports())
        logger.info("Training {} with {} in session {}", self.branch.alias, trainer.alias, session.number)
        return self._run_trainer(trainer, copy.deepcopy(self.module).train(), session, seed, checkpoints)

    def _run_trainer(
        self, trainer: Member[Trainer], module: nn.Module, session: TrainingSession, seed: int, checkpoints: Checkpoints
    ) -> TrainingResult:
        run = TrainerRun(self.branch, self.hardware, trainer, self._exports_of_earlier(), checkpoints)
        curve = run.train(module, session, seed)
        state = add_prefix("network", self._weights_to_keep(module)) | add_prefix("trainer", trainer.call("save_state"))
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise NotFiniteError(f"'{trainer.alias}' left NaN or infinite weights. Lower its learning rate.")
        return TrainingResult(as_stored(state), curve)

    def _exports_of_earlier(self) -> dict[str, Tensor]:
        if not self.earlier:
            return {}
        declared = {name.partition(".")[0] for name in self.earlier.declared_exports}
        return {name: tensor for name, tensor in self.earlier.exports().items() if name.partition(".")[0] in declared}

    def _weights_to_keep(self, module: nn.Module) -> dict[str, Tensor]:
        """Leave out the pretrained weights that training didn't change, since building gives them again.

        They are compared with a build from another seed, so that a random layer is kept even if it was never trained.
        """
        weights = module.state_dict()
        if not self._starts_pretrained:
            return weights
        untrained = self.build(self.seed + 1).state_dict()
        return {
            name: tensor
            for name, tensor in weights.items()
            if name not in untrained or not torch.equal(tensor, untrained[name])
        }
