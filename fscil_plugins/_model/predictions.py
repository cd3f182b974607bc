"""Predicts the classes of any number of images, a few at a time."""

from collections.abc import Iterable, Iterator

import attrs
import torch
from loguru import logger
from torch import Tensor

from .._common.errors import FscilError, listing
from .._common.streams import chunks
from .._data.lazy_image import LazyImage, damaged_images_error, problems_of
from .._engine.features import Features
from .calibration import FEW_SHOTS, familiarity, unit_features
from .state import ModelState

_IMAGES_AT_ONCE = {"cpu": 64, "cuda": 1024}
_FEATURES_AT_ONCE = 1024
_ALL_AT_ONCE = 2**31

# The names of some inputs, with their features.
_Chunk = tuple[list[str], Features]


@attrs.frozen
class Prediction:
    """A model's answer for one image.

    Attributes:
        path: the image's file, or else its position among the inputs.
        label: the most probable class, or None if the image was rejected as unknown.
        top: pairs of a class and its probability, with the most probable first.
    """

    path: str
    label: str | None
    top: tuple[tuple[str, float], ...]


def stream_predictions(
    state: ModelState, inputs: Iterable[LazyImage] | Tensor, top: int, reject: float | None, skip_damaged: bool
) -> Iterator[Prediction]:
    """Check the arguments at once, and return an iterator that does the work as it is read."""
    if top < 1:
        raise FscilError(f"top must be at least 1, not {top}.")
    thresholds = None if reject is None else _thresholds_by_class(state, reject)

    def predictions() -> Iterator[Prediction]:
        if isinstance(inputs, Tensor):
            named_chunks = _chunks_of_features(state, inputs)
        else:
            named_chunks = _chunks_of_images(state, inputs, skip_damaged)
        for names, features in named_chunks:
            yield from _predict(state, names, features, top, thresholds)

    return predictions()


def _thresholds_by_class(state: ModelState, rate: float) -> Tensor:
    """Return the least familiarity that each class accepts."""
    if not state.calibration:
        raise FscilError(f"This model can't reject images, because it is uncalibrated: {state.why_uncalibrated}.")
    many_shot, few_shot = state.calibration.thresholds(rate)
    thresholds = []
    for label, count in enumerate(state.counts):
        is_few_shot = label >= state.base_classes and count <= FEW_SHOTS
        thresholds.append(few_shot if is_few_shot else many_shot)
    return state.centroids.new_tensor(thresholds)


def _chunks_of_features(state: ModelState, features: Tensor) -> Iterator[_Chunk]:
    state.check_inputs(features)
    at_once = _ALL_AT_ONCE if state.engine.is_transductive else _FEATURES_AT_ONCE
    for start in range(0, len(features), at_once):
        chunk = features[start : start + at_once]
        yield [f"row {start + offset}" for offset in range(len(chunk))], state.engine.encode(chunk)


def _chunks_of_images(state: ModelState, images: Iterable[LazyImage], skip_damaged: bool) -> Iterator[_Chunk]:
    """Damaged images are named together at the end, so that they cost no other image its prediction."""
    problems = []
    at_once = _ALL_AT_ONCE if state.engine.is_transductive else _IMAGES_AT_ONCE[state.engine.hardware.device.type]
    for chunk in chunks(images, at_once):
        state.check_inputs(chunk)
        features, damaged = state.engine.encode_readable(chunk, cache=False)
        problems += problems_of(damaged)
        if features.images:
            yield [image.name for image in features.images], features
    if problems and not skip_damaged:
        raise damaged_images_error(problems)
    if problems:
        logger.warning("Skipped {} damaged images: {}.", len(problems), listing(problems))


def _predict(
    state: ModelState, names: list[str], features: Features, top: int, thresholds: Tensor | None
) -> Iterator[Prediction]:
    scores = state.engine.scores(features)
    ranking = scores.argsort(dim=1, descending=True, stable=True)[:, :top]
    probabilities = (scores / state.temperature).softmax(1).gather(1, ranking).tolist()
    is_accepted = _is_familiar(state, features, ranking[:, 0], thresholds).tolist()
    for row, labels in enumerate(ranking.tolist()):
        classes = [state.classes[label] for label in labels]
        answer = classes[0] if is_accepted[row] else None
        yield Prediction(names[row], answer, tuple(zip(classes, probabilities[row], strict=True)))


def _is_familiar(state: ModelState, features: Features, chosen_labels: Tensor, thresholds: Tensor | None) -> Tensor:
    if thresholds is None:
        return torch.ones_like(chosen_labels, dtype=torch.bool)
    unit_vectors = unit_features(state.engine, features)
    return familiarity(unit_vectors, state.centroids, chosen_labels) >= thresholds[chosen_labels]
