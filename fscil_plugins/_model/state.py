"""All that a model consists of. It never changes: an edit makes a new state, so one that fails leaves no trace."""

import functools
from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from .._common.errors import FscilError
from .._data.items import Inputs
from .._engine.engine import Engine
from .calibrating.calibration import Calibration
from .calibrating.familiarity import unit_features
from .files.bundle import Unpacked
from .files.probe import Probes
from .learning import Learned
from .table import Table

USUAL_RATE = 0.05

# A class without photos has nothing to compare an image with, and so rejects none. JSON has no infinity.
_ANY_FAMILIARITY = -1e30


@attrs.frozen(eq=False, kw_only=True, slots=False)
class ModelState:
    """What a `Model` holds and a model file stores.

    Attributes:
        table: the photos that it has learned.
        learned: all that is derived from them.
        probes: how its backbones and classifiers behaved when it was made, and whether they still do.
        precision: the precision as the user asked for it, which may be "auto".
        trained_classes: the number of classes that a backbone was first trained on, or 0 if all are frozen.
        trained_marks: the marks of the photos of all trainings, which no edit takes out of the network.
        unpacked_bundle: the files of its weights, if it came from a bundle.
    """

    table: Table
    learned: Learned
    probes: Probes
    precision: str
    trained_classes: int
    trained_marks: Sequence[int]
    unpacked_bundle: Unpacked | None = None

    @property
    def engine(self) -> Engine:
        return self.learned.engine

    @property
    def calibration(self) -> Calibration | None:
        return self.learned.calibration

    @functools.cached_property
    def unit_features(self) -> Tensor | None:
        """Those of the learned photos, `[N, D]`."""
        return unit_features(self.engine, self.table.features) if self.table.features else None

    def class_means(self) -> Tensor:
        """Return the mean of each class's unit features, `[C, D]`."""
        if self.unit_features is None:
            return self.learned.centroids.vectors
        return torch.stack([self.unit_features[rows.tolist()].mean(0) for rows in self.table.rows_by_class()])

    @property
    def dimensions(self) -> int:
        return self.learned.centroids.vectors.shape[1]

    def thresholds(self, rate: float) -> list[float]:
        """Return the least familiarity that each class accepts, at a rate of false rejections."""
        if not self.calibration:
            reason = self.learned.why_uncalibrated
            raise FscilError(f"This model can't reject images, because it is uncalibrated: {reason}.")
        many_shot, few_shot = self.calibration.thresholds(rate)
        by_photos = [few_shot if is_few else many_shot for is_few in self.learned.centroids.is_few_shot.tolist()]
        return by_photos + [_ANY_FAMILIARITY] * len(self.table.named)

    def check_inputs(self, inputs: Inputs) -> None:
        """Refuse inputs of another form than those that the model was fitted on."""
        takes_images = bool(self.engine.branches)
        if not isinstance(inputs, Tensor):
            if not takes_images:
                raise FscilError("This model was fitted on features. Give it those.")
        elif takes_images:
            raise FscilError("This model was fitted on images. Give it those.")
        elif inputs.shape[1] != self.dimensions:
            raise FscilError(f"This model takes features of {self.dimensions} dimensions, not {inputs.shape[1]}.")
