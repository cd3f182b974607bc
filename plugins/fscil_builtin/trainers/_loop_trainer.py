import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from fscil_plugins import Canvases, Trainer, Training, option

from .._random import permutation
from ._auto_augment import auto_augment
from ._crops import standard_view
from ._loop import TrainingBatch, TrainingStage, run_stage

# This is added to or taken from a fraction of the epochs, so that rounding can't delay a milestone by one epoch.
MILESTONE_TOLERANCE = 1e-9

# Capturing CUDA graphs takes time, which only a training of this many steps earns back.
_MIN_STEPS_TO_COMPILE = 2000

# Batch norm fails on a single image.
_MIN_BATCH_SIZE = 2


class LoopTrainer(Trainer):
    """The base class of the trainers that run SGD on the base images. They keep the last epoch, and select nothing."""

    quick_options: ClassVar = {"epochs": 1}

    epochs: int = option(100, "The number of passes over the base images. The schedule scales with it.", least=1)
    batch_size: int = option(128, "The number of images per step.", least=_MIN_BATCH_SIZE)
    lr: float = option(0.1, "The initial learning rate.", above=0)
    momentum: float = option(0.9, "SGD's momentum.", least=0, most=0.999)
    nesterov: bool = option(True, "Use Nesterov momentum.")
    weight_decay: float = option(5e-4, "SGD's weight decay.", least=0)
    schedule: Literal["steps", "cosine"] = option(
        "steps", "How the learning rate falls: in steps at the milestones, or along a cosine."
    )
    milestones: tuple[float, ...] = option(
        (0.6, 0.7), "The fractions of the epochs after which the learning rate steps down.", above=0, most=1
    )
    decay: float = option(0.1, "The factor by which each milestone multiplies the learning rate.", above=0, most=1)
    auto_augment: bool = option(False, "Add AutoAugment to the benchmark's crops and flips.")
    compile: bool = option(
        True, "On CUDA, capture the network as a graph if the training is long and its shapes are fixed.", recipe=False
    )

    def rate_factor(self, fraction_done: float) -> float:
        """Return the factor on the initial learning rate once this fraction of the epochs is finished."""
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * fraction_done)) / 2
        passed = [milestone for milestone in self.milestones if fraction_done >= milestone - MILESTONE_TOLERANCE]
        return self.decay ** len(passed)

    def augment(self, training: Training, canvases: Canvases) -> Tensor:
        """Apply the benchmark's training transform to a batch, and normalise it for the network."""
        images = standard_view(canvases, training.images.preprocessing.size, training.generator)
        if self.auto_augment:
            images = auto_augment(images, training.generator)
        return training.images.normalise(images)

    def fixed_shape_network(self, training: Training) -> Callable[[Tensor], Tensor]:
        """Return the network for a loss that calls it once per step, compiled if that saves time.

        On a GPU, a small network spends most of its time waiting for kernel launches, which CUDA graphs avoid.
        """
        steps = self.epochs * len(training.labels) / self.batch_size
        if self.compile and training.device.type == "cuda" and steps >= _MIN_STEPS_TO_COMPILE:
            return torch.compile(training.network, mode="reduce-overhead", dynamic=False)
        return training.network

    def new_optimiser(self, parameter_groups: list[dict[str, Any]]) -> torch.optim.SGD:
        """Return SGD with this trainer's options. Each group gives its own learning rate."""
        return torch.optim.SGD(
            parameter_groups,
            momentum=self.momentum,
            nesterov=self.nesterov and self.momentum > 0,
            weight_decay=self.weight_decay,
        )

    def fit(self, training: Training, extra_modules: nn.Module, loss: Callable[[TrainingBatch], Tensor]) -> Canvases:
        """Train the network and the extra modules, such as a head. Return the decoded images for a further stage."""
        modules = nn.ModuleList([training.network, extra_modules]).to(training.device)
        parameters = [parameter for parameter in modules.parameters() if parameter.requires_grad]
        stage = TrainingStage(
            name="base",
            modules=modules,
            optimiser=self.new_optimiser([{"params": parameters, "lr": self.lr}]),
            epochs=self.epochs,
            rate_factor=self.rate_factor,
            draw_batches=lambda: self._shuffled_batches(training),
            loss=loss,
        )
        canvases = training.images.canvases()
        run_stage(training, canvases, stage)
        return canvases

    def _shuffled_batches(self, training: Training) -> Sequence[Tensor]:
        """Split the shuffled image indices into batches of nearly equal size, so that the last one is not tiny."""
        image_count = len(training.labels)
        wanted_batches = math.ceil(image_count / self.batch_size)
        possible_batches = max(1, image_count // _MIN_BATCH_SIZE)
        return permutation(training.generator, image_count).tensor_split(min(wanted_batches, possible_batches))
