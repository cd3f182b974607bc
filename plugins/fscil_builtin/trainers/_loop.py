"""The training loop that all trainers and methods share."""

import time
import zlib
from collections.abc import Callable, Iterable

import attrs
import torch
from loguru import logger
from torch import Tensor, nn

from fscil_plugins import Canvases, FscilError, Training, progress

from ._checkpoints import restore_checkpoint, save_checkpoint

# Reading the loss waits for the GPU, so the loop rarely checks that it is finite.
_STEPS_BETWEEN_CHECKS = 100

# A derived seed is the run's seed plus a multiple of the stride, wrapped into the range that torch accepts.
_SEED_STRIDE = 2**20
_SEED_LIMIT = 2**62


@attrs.frozen
class TrainingBatch:
    """What a loss function receives in one step.

    Attributes:
        canvases: the images, before augmentation.
        labels: their classes, `[N]`.
        fraction_done: the fraction of the stage's epochs that are finished.
    """

    canvases: Canvases
    labels: Tensor
    fraction_done: float


@attrs.frozen(kw_only=True)
class TrainingStage:
    """One run of the loop.

    Attributes:
        name: the name of the stage's checkpoint. The stage's seeds depend on it too.
        modules: everything that changes from step to step. Whatever is missing here is lost when a run resumes.
        optimiser: the optimiser of the modules, with its initial learning rates.
        epochs: the number of epochs.
        rate_factor: maps the fraction of finished epochs to the factor on the initial learning rates.
        draw_batches: returns the image indices of each batch of one epoch.
        loss: returns the loss of one batch.
        train_mode: whether the modules are in training mode. False freezes the batch-norm statistics.
    """

    name: str
    modules: nn.Module
    optimiser: torch.optim.SGD
    epochs: int
    rate_factor: Callable[[float], float]
    draw_batches: Callable[[], Iterable[Tensor]]
    loss: Callable[[TrainingBatch], Tensor]
    train_mode: bool = True


def run_stage(training: Training, canvases: Canvases, stage: TrainingStage) -> None:
    """Train until the stage's last epoch, starting from its checkpoint if it has one."""
    seed = training.generator.initial_seed()
    initial_rates = [group["lr"] for group in stage.optimiser.param_groups]
    finished_epochs = restore_checkpoint(training.checkpoints, stage.name, stage.modules, stage.optimiser)

    for epoch in range(finished_epochs, stage.epochs):
        # Each epoch has its own seed, so that a resumed run draws the same numbers as an uninterrupted one.
        _reseed(training, seed, f"{stage.name}{epoch}")
        for group, initial_rate in zip(stage.optimiser.param_groups, initial_rates, strict=True):
            group["lr"] = initial_rate * stage.rate_factor(epoch / stage.epochs)

        started = time.monotonic()
        loss = _run_epoch(training, canvases, stage, epoch)
        save_checkpoint(training.checkpoints, stage.name, stage.modules, stage.optimiser, epoch + 1)
        logger.info("Epoch {}/{}: loss {:.3f}, {:.0f} s", epoch + 1, stage.epochs, loss, time.monotonic() - started)

    _reseed(training, seed, f"{stage.name} ended")
    stage.modules.eval()


def _reseed(training: Training, seed: int, moment: str) -> None:
    """Seed the hook's generator and torch's global ones. The engine restores the global ones after training."""
    derived_seed = (seed + zlib.crc32(moment.encode()) * _SEED_STRIDE) % _SEED_LIMIT
    training.generator.manual_seed(derived_seed)
    torch.default_generator.manual_seed(derived_seed + 1)
    if training.device.type == "cuda":
        torch.cuda.manual_seed(derived_seed + 1)


def _run_epoch(training: Training, canvases: Canvases, stage: TrainingStage, epoch: int) -> float:
    """Take one step per batch, and return the mean loss."""
    stage.modules.train(stage.train_mode)
    batches = list(stage.draw_batches())
    total_loss = torch.zeros((), device=training.device)
    with progress(f"Epoch {epoch + 1}/{stage.epochs}", len(batches)) as advance:
        for step, rows in enumerate(batches, start=1):
            batch = TrainingBatch(canvases.take(rows), training.labels[rows], epoch / stage.epochs)
            total_loss += _take_step(training, stage, batch)
            advance(1)
            if step % _STEPS_BETWEEN_CHECKS == 0 and not total_loss.isfinite():
                break
    _require_finite(total_loss, stage.modules, epoch)
    return total_loss.item() / len(batches)


def _take_step(training: Training, stage: TrainingStage, batch: TrainingBatch) -> Tensor:
    """Update the parameters, and return the batch's loss."""
    stage.optimiser.zero_grad()
    with torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16):
        loss = stage.loss(batch)
    loss.backward()
    stage.optimiser.step()
    return loss.detach()


def _require_finite(total_loss: Tensor, modules: nn.Module, epoch: int) -> None:
    """Stop a training that has diverged, before it overwrites the last good checkpoint."""
    tensors = [total_loss, *modules.state_dict().values()]
    are_finite = torch.stack([tensor.isfinite().all() for tensor in tensors])
    if are_finite.all():
        return
    message = f"The loss turned NaN or infinite in epoch {epoch + 1}. Lower lr."
    if epoch > 0:
        message += f" The checkpoint of epoch {epoch} is kept."
    raise FscilError(message)
