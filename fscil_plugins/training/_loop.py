"""The training loop."""

import math
import time
import warnings
import zlib
from collections.abc import Callable, Iterable
from typing import Literal

import attrs
import torch
from loguru import logger
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from .._common.errors import FscilError, NotFiniteError
from .._common.progress import Pace, progress
from .._common.randomness import seed_global_generators
from .._data.images import Canvases
from ..hookspecs import Training
from ._batch import Augmentation, Batch
from ._crops import standard_view
from ._resuming import FinishedEpoch, progress_of, restore_progress

# Reading the loss waits for the GPU, so the loop rarely checks that it is finite.
_STEPS_BETWEEN_CHECKS = 100

# The device waits while a checkpoint is copied and written, and on a GPU an epoch may take less time than that.
_SECONDS_BETWEEN_CHECKPOINTS = 60

# A derived seed is the run's seed plus a multiple of the stride, wrapped into the range that torch accepts.
_SEED_STRIDE = 2**20
_SEED_LIMIT = 2**62


@attrs.frozen(eq=False, kw_only=True)
class Stage:
    """One run of the training loop.

    Attributes:
        name: the name of its checkpoint and its curve. Each stage of one session needs its own.
        modules: everything that changes from step to step. Whatever is missing here is lost when a run resumes.
        optimiser: any torch optimiser whose `step` needs no closure.
        epochs: the number of epochs.
        batches: a function that returns the image indices of each batch of one epoch.
        loss: a function that returns the loss of a `Batch`. It runs under autocast if the run is in bf16.
        schedule: any torch scheduler of the optimiser. `ReduceLROnPlateau` gets each epoch's training loss.
        schedule_by: whether the schedule advances after each "epoch" or after each "step".
        augmentation: what `Batch.pixels` and `Batch.view` do by default.
        train_mode: whether the modules are in training mode. False freezes the batch-norm statistics.
        before_epoch: a function that runs at the start of each epoch, once the modules are in their mode.
        before_step: one that runs between the backward pass and the optimiser's step, for instance to clip gradients.
        after_step: one that runs after the step, for instance to clamp weights or to update an average.
        stop_after: the epoch after which the stage ends early, on the schedule of all its epochs.
    """

    name: str
    modules: nn.Module
    optimiser: Optimizer
    epochs: int
    batches: Callable[[], Iterable[Tensor]]
    loss: Callable[[Batch], Tensor]
    schedule: LRScheduler | None = None
    schedule_by: Literal["epoch", "step"] = attrs.field(
        default="epoch", validator=attrs.validators.in_(["epoch", "step"])
    )
    augmentation: Augmentation = standard_view
    train_mode: bool = True
    before_epoch: Callable[[], object] | None = None
    before_step: Callable[[], object] | None = None
    after_step: Callable[[], object] | None = None
    stop_after: int | None = None


def run_stage(training: Training, stage: Stage) -> None:
    """Train until the stage's last epoch, from its checkpoint if it has one. The modules end in evaluation mode.

    A checkpoint is saved after the first and the last epoch, and after any that ends a minute past the one before.
    On the CPU, a run that is killed and resumed ends with the same weights as one that isn't.
    """
    seed = training.generator.initial_seed()
    history = _resume(training, stage)
    for number, finished in enumerate(history, start=1):
        _record(training, stage, number, finished)
    if len(history) < _last_epoch(stage):
        _run_epochs(training, stage, history, seed)
    _reseed(training, seed, f"{stage.name} ended")
    stage.modules.eval()


def _run_epochs(training: Training, stage: Stage, history: list[FinishedEpoch], seed: int) -> None:
    """Run the epochs that `history` lacks, and append them to it."""
    last_epoch = _last_epoch(stage)
    canvases = training.images.canvases()
    pace = Pace(last_epoch - len(history))
    saved_epochs, saved_at = len(history), -math.inf
    while len(history) < last_epoch:
        # Each epoch has its own seed, so that a resumed run draws the same numbers as an uninterrupted one.
        _reseed(training, seed, f"{stage.name}{len(history)}")
        started = time.monotonic()
        history.append(_run_epoch(training, canvases, stage, len(history)))
        _require_finite(history, stage.modules, saved_epochs)
        _schedule_after_epoch(stage, history[-1])
        saves = len(history) == last_epoch or time.monotonic() - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS
        if saves:
            training.checkpoints.save(stage.name, progress_of(stage.modules, stage.optimiser, history))
            saved_epochs, saved_at = len(history), time.monotonic()
        pace.advance(1)
        _record(training, stage, len(history), history[-1])
        if saves or not training.session:  # A later session's epoch is often a single step.
            _log_epoch(stage, history, time.monotonic() - started, pace)


def _record(training: Training, stage: Stage, number: int, finished: FinishedEpoch) -> None:
    training.record_epoch(
        number, finished.loss, accuracy=finished.accuracy, learning_rate=finished.learning_rate, stage=stage.name
    )


def _last_epoch(stage: Stage) -> int:
    return min(stage.epochs, stage.stop_after or stage.epochs)


def _resume(training: Training, stage: Stage) -> list[FinishedEpoch]:
    """Restore the stage's checkpoint, if it has one, and return its finished epochs."""
    checkpoint = training.checkpoints.load(stage.name)
    if checkpoint is None:
        return []
    history = restore_progress(checkpoint, stage.modules, stage.optimiser)
    logger.info("Resuming after epoch {}", len(history))

    # A scheduler's state may hold any Python object, so it isn't saved. The scheduler goes through its steps again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        for finished in history:
            for _ in range(int(finished.steps)):
                _schedule_after_step(stage)
            _schedule_after_epoch(stage, finished)
    return history


def _schedule_after_step(stage: Stage) -> None:
    if stage.schedule and stage.schedule_by == "step":
        stage.schedule.step()


def _schedule_after_epoch(stage: Stage, finished: FinishedEpoch) -> None:
    if isinstance(stage.schedule, ReduceLROnPlateau):
        stage.schedule.step(finished.loss)
    elif stage.schedule and stage.schedule_by == "epoch":
        stage.schedule.step()


def _reseed(training: Training, seed: int, moment: str) -> None:
    """Seed the hook's generator and all the global ones. The engine restores the global ones after training."""
    derived_seed = (seed + zlib.crc32(moment.encode()) * _SEED_STRIDE) % _SEED_LIMIT
    training.generator.manual_seed(derived_seed)
    seed_global_generators(derived_seed, training.device)


def _run_epoch(training: Training, canvases: Canvases, stage: Stage, epoch: int) -> FinishedEpoch:
    stage.modules.train(stage.train_mode)
    if stage.before_epoch:
        stage.before_epoch()
    batches = list(stage.batches())
    if not batches:
        raise FscilError(f"The stage '{stage.name}' has no batches.")
    learning_rate = float(stage.optimiser.param_groups[0]["lr"])
    total_loss = torch.zeros((), device=training.device)
    accuracies: list[tuple[Tensor, int]] = []
    with progress(f"Epoch {epoch + 1}/{_last_epoch(stage)}", len(batches)) as advance:
        for step, rows in enumerate(batches, start=1):
            batch = Batch(
                canvases=canvases.take(rows),
                labels=training.labels[rows],
                rows=rows,
                fraction_done=epoch / stage.epochs,
                training=training,
                augmentation=stage.augmentation,
                accuracies=accuracies,
            )
            try:
                total_loss += _take_step(training, stage, batch)
            except torch.OutOfMemoryError as error:
                raise FscilError(_remedies_for_memory(training, len(rows))) from error
            advance(1)
            if step % _STEPS_BETWEEN_CHECKS == 0 and not total_loss.isfinite():
                break
    return FinishedEpoch(len(batches), total_loss.item() / len(batches), _percent_correct(accuracies), learning_rate)


def _take_step(training: Training, stage: Stage, batch: Batch) -> Tensor:
    """Update the parameters, and return the batch's loss."""
    stage.optimiser.zero_grad()
    with torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16):
        loss = stage.loss(batch)
    loss.backward()
    with torch.no_grad():
        if stage.before_step:
            stage.before_step()
        stage.optimiser.step()
        if stage.after_step:
            stage.after_step()
    _schedule_after_step(stage)
    return loss.detach()


def _remedies_for_memory(training: Training, images: int) -> str:
    message = (
        f"A step on {images} images doesn't fit the device's memory. Lower the trainer's batch_size or the backbone's "
        "size with --set, though either departs from a preset's recipe."
    )
    return message if training.bf16 else f"{message} On a card that has it, --precision bf16 needs less."


def _percent_correct(accuracies: list[tuple[Tensor, int]]) -> float:
    if not accuracies:
        return math.nan
    correct, counts = zip(*accuracies, strict=True)
    return 100 * torch.stack(correct).sum().item() / sum(counts)


def _require_finite(history: list[FinishedEpoch], modules: nn.Module, saved_epochs: int) -> None:
    """Stop a training that has diverged, before it overwrites the last good checkpoint."""
    are_finite = [tensor.isfinite().all() for tensor in modules.state_dict().values()]
    if math.isfinite(history[-1].loss) and (not are_finite or torch.stack(are_finite).all()):
        return
    message = f"The loss turned NaN or infinite in epoch {len(history)}. Lower lr."
    if saved_epochs:
        message += f" The checkpoint of epoch {saved_epochs} is kept."
    raise NotFiniteError(message)


def _log_epoch(stage: Stage, history: list[FinishedEpoch], seconds: float, pace: Pace) -> None:
    finished = history[-1]
    line = f"Epoch {len(history)}/{_last_epoch(stage)}: loss {finished.loss:.3f}"
    if not math.isnan(finished.accuracy):
        line += f", accuracy {finished.accuracy:.1f}"
    line += f", {seconds:.1f} s"
    if time_left := pace.time_left():
        line += f". The rest of the stage '{stage.name}' takes about {time_left}"
    logger.info("{}", line)
