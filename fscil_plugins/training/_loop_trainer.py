"""The trainer with the usual options of optimiser and schedule."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal

import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from .._common.errors import FscilError
from .._common.options import option
from .._data.images import Canvases
from .._data.preprocessing import NormalisedImages, Pixels
from .._plugins.kinds import Trainer
from ..hookspecs import Training
from ._auto_augment import auto_augment
from ._batch import Batch
from ._crops import standard_view
from ._cuda_graphs import CompiledIfPossible
from ._loop import Stage, run_stage
from ._samplers import MIN_BATCH_SIZE, shuffled_batches

# This is taken from each milestone, so that rounding can't delay it by one epoch.
_MILESTONE_TOLERANCE = 1e-9

_FIRST_WARMUP_FACTOR = 0.1

# Capturing CUDA graphs takes time, which only a training of this many steps earns back.
_MIN_STEPS_TO_COMPILE = 2000


class LoopTrainer(Trainer):
    """A trainer with the usual options of optimiser and schedule. It keeps the last epoch, and selects nothing.

    A subclass implements `train_base` or `train_session`, which calls `fit` with a loss. It may give the options other
    defaults.
    """

    quick_options: ClassVar[Mapping[str, object]] = {"epochs": 1}

    epochs: int = option(100, "The number of passes over the base images. The schedule scales with it.", least=0)
    batch_size: int = option(128, "The number of images per step.", least=MIN_BATCH_SIZE)
    optimiser: Literal["sgd", "adamw"] = option("sgd", "The optimiser.")
    lr: float = option(0.1, "The initial learning rate.", above=0)
    momentum: float = option(0.9, "SGD's momentum, or AdamW's first beta.", least=0, most=0.999)
    nesterov: bool = option(True, "Give SGD Nesterov momentum.")
    weight_decay: float = option(5e-4, "The weight decay.", least=0)
    schedule: Literal["steps", "cosine"] = option(
        "steps", "How the learning rate falls from epoch to epoch: in steps at the milestones, or along a cosine."
    )
    milestones: tuple[float, ...] = option(
        (0.6, 0.7), "The fractions of the epochs after which the learning rate steps down.", above=0, most=1
    )
    decay: float = option(0.1, "The factor by which each milestone multiplies the learning rate.", above=0, most=1)
    warmup_steps: int = option(0, "The number of steps in which the learning rate first rises from a tenth.", least=0)
    stop_after: int | None = option(
        None, "End the first stage after this epoch, on the schedule of all the epochs.", least=1
    )
    auto_augment: bool = option(False, "Add AutoAugment to the benchmark's crops and flips.")
    compile: bool = option(
        True, "On CUDA, capture the network as a graph if the training is long and its shapes are fixed.", recipe=False
    )

    def fit(
        self,
        training: Training,
        head: nn.Module,
        loss: Callable[[Batch], Tensor],
        *,
        epochs: int | None = None,
        lr: float | None = None,
        train_mode: bool = True,
        optimiser: Optimizer | None = None,
        batches: Callable[[], Iterable[Tensor]] | None = None,
        before_epoch: Callable[[], object] | None = None,
        before_step: Callable[[], object] | None = None,
        after_step: Callable[[], object] | None = None,
    ) -> None:
        """Train the network and `head`, which holds all else that changes, as the session's main stage.

        `epochs` and `lr` take the place of the options of these names, as a later session needs. The other keywords are
        those of `Stage`. By default, every parameter that requires a gradient is trained, on shuffled batches. The
        options' schedule scales the rate of each of the optimiser's groups.
        """
        if optimiser and lr is not None:
            raise FscilError("An optimiser has its own learning rates. Give `fit` either that or lr.")
        epochs = self.epochs if epochs is None else epochs
        modules = nn.ModuleList([training.network, head]).to(training.device)
        trained = [one for one in modules.parameters() if one.requires_grad]
        optimiser = optimiser or self.new_optimiser([{"params": trained, "lr": self.lr if lr is None else lr}])
        batches = batches or (lambda: shuffled_batches(len(training.labels), self.batch_size, training.generator))
        steps_per_epoch = max(1, len(list(batches())))
        stage = Stage(
            name=training.main_stage,
            modules=modules,
            optimiser=optimiser,
            epochs=epochs,
            batches=batches,
            loss=loss,
            schedule=LambdaLR(optimiser, lambda step: self._factor_at_step(step, steps_per_epoch, epochs)),
            schedule_by="step",
            augmentation=self.augment,
            train_mode=train_mode,
            before_epoch=before_epoch,
            before_step=before_step,
            after_step=after_step,
            stop_after=None if training.session else self.stop_after,
        )
        run_stage(training, stage)

    def new_optimiser(self, parameters: Iterable[Tensor] | Iterable[dict[str, Any]]) -> Optimizer:
        """Return the optimiser that the options describe, for some parameters or groups of them."""
        if self.optimiser == "adamw":
            betas = (self.momentum, 0.999)
            return torch.optim.AdamW(parameters, self.lr, betas, weight_decay=self.weight_decay, fused=True)
        nesterov = self.nesterov and self.momentum > 0
        return torch.optim.SGD(parameters, self.lr, self.momentum, nesterov=nesterov, weight_decay=self.weight_decay)

    def rate_factor(self, fraction_done: float) -> float:
        """Return the factor on the initial learning rate once this fraction of the epochs is finished."""
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * fraction_done)) / 2
        passed = [milestone for milestone in self.milestones if fraction_done >= milestone - _MILESTONE_TOLERANCE]
        return self.decay ** len(passed)

    def _factor_at_step(self, step: int, steps_per_epoch: int, epochs: int) -> float:
        factor = self.rate_factor(step // steps_per_epoch / max(1, epochs))
        if step < self.warmup_steps:
            factor *= _FIRST_WARMUP_FACTOR + (1 - _FIRST_WARMUP_FACTOR) * step / self.warmup_steps
        return factor

    def augment(self, canvases: Canvases, side: int, generator: Generator) -> Pixels:
        """Return what `Batch.pixels` gives by default: `standard_view`, and `auto_augment` if that is on."""
        crops = standard_view(canvases, side, generator)
        return auto_augment(crops, generator) if self.auto_augment else crops

    def fixed_shape_network(self, training: Training) -> Callable[[NormalisedImages], Tensor]:
        """Return the network for a loss that calls it once per step, compiled if that saves time.

        On a GPU, a small network spends most of its time waiting for kernel launches, which CUDA graphs avoid.
        """
        steps = self.epochs * len(training.labels) / self.batch_size
        if self.compile and training.device.type == "cuda" and steps >= _MIN_STEPS_TO_COMPILE and not training.session:
            return CompiledIfPossible(training.network)
        return training.network
