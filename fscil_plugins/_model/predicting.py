"""Predictions for any number of images, a few at a time."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from loguru import logger
from torch import Tensor

from .._engine import Encoded, aggregate
from .._errors import FscilError, listing
from .._images.picture import DamagedImagesError, Picture, damaged
from .._streams import chunks
from .calibration import FEW_SHOTS, familiarity
from .editing import encode, unit_features
from .prediction import Prediction
from .state import State

_AT_ONCE = {"cpu": 64, "cuda": 1024}


def _thresholds(state: State, rate: float | None) -> Tensor | None:
    """The least familiarity that each class accepts."""
    if rate is None:
        return None
    if not state.calibration:
        raise FscilError(f"This model can't reject images, because it is uncalibrated: {state.uncalibrated}.")
    many, few = state.calibration.thresholds(rate)
    is_few = (label >= state.base_classes and count <= FEW_SHOTS for label, count in enumerate(state.counts))
    return state.centroids.new_tensor([few if flag else many for flag in is_few])


def _encoded(
    state: State, inputs: Iterable[Picture] | Tensor, skip_damaged: bool
) -> Iterator[tuple[Sequence[str], Encoded]]:
    if isinstance(inputs, Tensor):
        for rows in chunks(range(len(inputs)), _AT_ONCE["cuda"]):
            yield [f"row {row}" for row in rows], encode(state, inputs[rows[0] : rows[-1] + 1])
        return
    problems: list[str] = []
    for pictures in chunks(inputs, _AT_ONCE[state.engine.hardware.device.type]):
        try:
            items = encode(state, pictures, cache=False)
        except DamagedImagesError:
            causes = [picture.problem() for picture in pictures]
            problems += filter(None, causes)
            if not (whole := [picture for picture, cause in zip(pictures, causes, strict=True) if not cause]):
                continue
            items = encode(state, whole, cache=False)
        yield [picture.name for picture in items.pictures], items
    if problems and not skip_damaged:
        raise damaged(problems)
    if problems:
        logger.warning("Skipped {} damaged images: {}.", len(problems), listing(problems))


def predictions(
    state: State, inputs: Iterable[Picture] | Tensor, top: int, reject: float | None, skip_damaged: bool
) -> Iterator[Prediction]:
    """Arguments are checked at once. Damaged images are named together, after the others' predictions."""
    if top < 1:
        raise FscilError(f"top must be at least 1, not {top}.")
    thresholds = _thresholds(state, reject)

    def answer(names: Sequence[str], items: Encoded) -> Iterator[Prediction]:
        scores = aggregate(state.engine.composition, state.engine.logits(items))
        order = scores.argsort(dim=1, descending=True, stable=True)[:, :top]
        known = torch.ones_like(order[:, 0], dtype=torch.bool)
        if thresholds is not None:
            known = (
                familiarity(unit_features(state.engine, items), state.centroids, order[:, 0]) >= thresholds[order[:, 0]]
            )
        shares = (scores / state.temperature).softmax(1).gather(1, order)
        rows = zip(names, order.tolist(), shares.tolist(), known.tolist(), strict=True)
        for name, labels, probabilities, accepted in rows:
            best = tuple(zip((state.classes[label] for label in labels), probabilities, strict=True))
            yield Prediction(name, best[0][0] if accepted else None, best)

    return (prediction for names, items in _encoded(state, inputs, skip_damaged) for prediction in answer(names, items))
