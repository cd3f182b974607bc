"""The kit on which trainers are built: a loop, a trainer with the usual options, samplers and augmentation.

Derive from `LoopTrainer`, write the loss of a `Batch`, and call `fit`. For a further stage, or for any other schedule,
describe a `Stage` and call `run_stage`. Either way the loop gives mixed precision, resuming after a kill, progress, and
the result's training curve.

Augmentation works on a whole batch, on its device. It takes and gives `Pixels`, which have values from 0 to 1. A
network takes `NormalisedImages`.
"""

from ._auto_augment import auto_augment
from ._batch import Batch
from ._colours import distort_colours, jitter_colours
from ._crops import crop_boxes, padded_crop, random_boxes, resized_crop, standard_view
from ._loop import Stage, run_stage
from ._loop_trainer import LoopTrainer
from ._samplers import ClassSampler, shuffled_batches

__all__ = [
    "Batch",
    "ClassSampler",
    "LoopTrainer",
    "Stage",
    "auto_augment",
    "crop_boxes",
    "distort_colours",
    "jitter_colours",
    "padded_crop",
    "random_boxes",
    "resized_crop",
    "run_stage",
    "shuffled_batches",
    "standard_view",
]
