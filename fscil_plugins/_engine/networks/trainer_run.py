"""One call of a trainer's `train_base` or `train_session`."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from ..._data.images import Images
from ..._plugins.kinds import Trainer
from ..._plugins.member import Member
from ...hookspecs import Checkpoints, Training
from ..hardware import Hardware, keep_freed_memory
from ..true_fp32 import true_fp32
from .branch import Branch
from .training_session import TrainingSession


@attrs.frozen(eq=False)
class TrainerRun:
    """A trainer, with what it gets in every session. `exports` are those of the trainer before it."""

    branch: Branch
    hardware: Hardware
    trainer: Member[Trainer]
    exports: Mapping[str, Tensor]
    checkpoints: Checkpoints

    def train(self, module: nn.Module, session: TrainingSession, seed: int) -> list[dict[str, Any]]:
        """Train the module in place, and return a row for each epoch."""
        hook = "train_session" if session.number else "train_base"
        moment = f"{hook} {session.number}" if session.number else hook
        device = self.hardware.device
        keep_freed_memory()
        curve: list[dict[str, Any]] = []
        with self.hardware.seeded(seed, self.trainer.stream, moment) as generator, torch.enable_grad():
            training = Training(
                network=module,
                dimensions=self.branch.weights.dimensions,
                images=Images(session.images, self.branch.preprocessing, device, lambda: copy.deepcopy(module).eval()),
                labels=torch.tensor(session.labels, device=device),
                session=session.number,
                known=min(session.labels),
                classes=max(session.labels) + 1,
                class_names=tuple(session.class_names),
                total_classes=session.total_classes,
                exports=self.exports,
                checkpoints=self.checkpoints,
                curve=curve,
                show_epoch=functools.partial(session.show_epoch, self.trainer.alias),
                bf16=self.hardware.precision == "bf16",
                device=device,
                generator=generator,
            )
            with true_fp32():
                self.trainer.call(hook, training=training)
        return curve
