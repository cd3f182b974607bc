"""The training loop that all trainers share."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal

import attrs
import torch
from loguru import logger
from torch import Tensor, nn

from fscil_plugins import Canvases, FscilError, Trainer, Training, option, progress

from .._random import permutation
from . import _augment

# Reading the loss waits for the GPU, so it is looked at only this often.
_CHECK_EVERY = 100

# Steps from which capturing CUDA graphs repays itself.
_WORTH_COMPILING = 2000


@attrs.frozen
class Batch:
    canvases: Canvases
    labels: Tensor
    done: float  # The share of the epochs that is finished.


@attrs.frozen(kw_only=True)
class Stage:
    """One run of the loop. All that changes from step to step must be in `modules`, or a resumed run would differ."""

    name: str
    modules: nn.Module
    groups: Sequence[dict[str, Any]]
    epochs: int
    factor: Callable[[float], float]
    batches: Callable[[], Iterable[Tensor]]
    loss: Callable[[Batch], Tensor]
    batch_norm: bool = True


class LoopTrainer(Trainer):
    """The options and the loop of SGD on the base images. The last epoch is kept: nothing is selected."""

    quick_options: ClassVar = {"epochs": 1}

    epochs: int = option(100, "Passes over the base images. The schedule stretches with them.", least=1)
    batch_size: int = option(128, "Images in a step.", least=2)
    lr: float = option(0.1, "The initial learning rate.", above=0)
    momentum: float = option(0.9, "SGD's momentum.", least=0, most=0.999)
    nesterov: bool = option(True, "Use Nesterov's momentum.")
    weight_decay: float = option(5e-4, "SGD's weight decay.", least=0)
    schedule: Literal["steps", "cosine"] = option("steps", "How the learning rate falls.")
    milestones: tuple[float, ...] = option(
        (0.6, 0.7), "Shares of the epochs after which it steps down.", above=0, most=1
    )
    decay: float = option(0.1, "Its factor at each milestone.", above=0, most=1)
    auto_augment: bool = option(False, "Add AutoAugment to the benchmark's crops and flips.")
    compile: bool = option(True, "On CUDA, capture long trainings of fixed shape as graphs.", recipe=False)

    def rate_factor(self, done: float) -> float:
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        return self.decay ** sum(done >= milestone - 1e-9 for milestone in self.milestones)

    def view(self, training: Training, canvases: Canvases) -> Tensor:
        """A batch under the benchmark's training transform, normalised."""
        images = _augment.standard_view(canvases, training.images.preprocessing.size, training.generator)
        if self.auto_augment:
            images = _augment.auto_augment(images, training.generator)
        return training.images.normalise(images)

    def fixed_shape(self, training: Training) -> Callable[[Tensor], Tensor]:
        """The network, for a loss that calls it once a step. On a GPU, small ones mostly wait for kernel launches."""
        steps = self.epochs * len(training.labels) / self.batch_size
        if self.compile and training.device.type == "cuda" and steps >= _WORTH_COMPILING:
            return torch.compile(training.network, mode="reduce-overhead", dynamic=False)
        return training.network

    def fit(self, training: Training, extras: nn.Module, loss: Callable[[Batch], Tensor]) -> Canvases:
        """Train the network and `extras` on shuffled batches. Returns the decoded images, for a further stage."""
        modules = nn.ModuleList([training.network, extras]).to(training.device)
        count = len(training.labels)
        stage = Stage(
            name="base",
            modules=modules,
            groups=[{"params": [p for p in modules.parameters() if p.requires_grad], "lr": self.lr}],
            epochs=self.epochs,
            factor=self.rate_factor,
            # Batches of nearly equal size, since batch norm fails on a last batch of one image.
            batches=lambda: permutation(training.generator, count).tensor_split(
                max(1, min(math.ceil(count / self.batch_size), count // 2))
            ),
            loss=loss,
        )
        canvases = training.images.canvases()
        self.run_stage(training, canvases, stage)
        return canvases

    def run_stage(self, training: Training, canvases: Canvases, stage: Stage) -> None:
        optimiser = torch.optim.SGD(
            [dict(group) for group in stage.groups],
            momentum=self.momentum,
            nesterov=self.nesterov and self.momentum > 0,
            weight_decay=self.weight_decay,
        )
        seed = training.generator.initial_seed()
        for epoch in range(_resume(training, stage, optimiser), stage.epochs):
            # Each epoch has its own seed, so that a resumed run draws what an unbroken one would.
            _reseed(training, seed, f"{stage.name}{epoch}")
            for group, initial in zip(optimiser.param_groups, stage.groups, strict=True):
                group["lr"] = initial["lr"] * stage.factor(epoch / stage.epochs)
            started = time.monotonic()
            loss = _run_epoch(training, canvases, stage, optimiser, epoch)
            _save(training, stage, optimiser, epoch + 1)
            logger.info("Epoch {}/{}: loss {:.3f}, {:.0f} s", epoch + 1, stage.epochs, loss, time.monotonic() - started)
        _reseed(training, seed, f"{stage.name} ended")
        stage.modules.eval()


def _reseed(training: Training, seed: int, moment: str) -> None:
    """Seed the hook's generator and the global ones, which the engine restores afterwards."""
    derived = (seed + zlib.crc32(moment.encode()) * 2**20) % 2**62
    training.generator.manual_seed(derived)
    torch.default_generator.manual_seed(derived + 1)
    if training.device.type == "cuda":
        torch.cuda.manual_seed(derived + 1)


def _run_epoch(training: Training, canvases: Canvases, stage: Stage, optimiser: torch.optim.SGD, epoch: int) -> float:
    stage.modules.train(stage.batch_norm)
    batches, total = list(stage.batches()), torch.zeros((), device=training.device)
    with progress(f"Epoch {epoch + 1}/{stage.epochs}", len(batches)) as advance:
        for step, rows in enumerate(batches, 1):
            optimiser.zero_grad()
            with torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16):
                loss = stage.loss(Batch(canvases.take(rows), training.labels[rows], epoch / stage.epochs))
            torch.autograd.backward(loss)
            optimiser.step()
            total += loss.detach()
            advance(1)
            if step % _CHECK_EVERY == 0 and not total.isfinite():
                break
    if not torch.stack([tensor.isfinite().all() for tensor in (total, *stage.modules.state_dict().values())]).all():
        kept = f" The checkpoint of epoch {epoch} is kept." if epoch else ""
        raise FscilError(f"The loss turned NaN or infinite in epoch {epoch + 1}. Lower lr.{kept}")
    return total.item() / len(batches)


def _parameters(optimiser: torch.optim.SGD) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _save(training: Training, stage: Stage, optimiser: torch.optim.SGD, epochs: int) -> None:
    tensors = {f"module.{name}": tensor for name, tensor in stage.modules.state_dict().items()}
    for index, parameter in enumerate(_parameters(optimiser)):
        if (momentum := optimiser.state[parameter].get("momentum_buffer")) is not None:
            tensors[f"momentum.{index}"] = momentum
    training.checkpoints.save(stage.name, tensors | {"epochs": torch.tensor(epochs, device="cpu")})


def _resume(training: Training, stage: Stage, optimiser: torch.optim.SGD) -> int:
    """Restore the stage's checkpoint, and return how many epochs it has behind it."""
    if (tensors := training.checkpoints.load(stage.name)) is None:
        return 0
    stage.modules.load_state_dict({name: tensors[f"module.{name}"] for name in stage.modules.state_dict()})
    for index, parameter in enumerate(_parameters(optimiser)):
        if (momentum := tensors.get(f"momentum.{index}")) is not None:
            optimiser.state[parameter]["momentum_buffer"] = torch.empty_like(parameter).copy_(momentum)
    logger.info("Resuming after epoch {}", int(tensors["epochs"]))
    return int(tensors["epochs"])
