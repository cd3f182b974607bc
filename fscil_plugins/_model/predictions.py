"""Predicts the classes of any number of images, a few at a time."""

from collections.abc import Iterable, Iterator

import attrs
from loguru import logger
from torch import Tensor

from .._common.errors import FscilError, listing
from .._common.streams import chunks
from .._data.lazy_image import LazyImage, damaged_images_error, problems_of
from .._engine.features import Features
from .calibrating.familiarity import score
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

    def as_json(self) -> dict[str, object]:
        """Return what `fscil predict --json` prints for this image."""
        top = [{"label": label, "probability": probability} for label, probability in self.top]
        return {"path": self.path, "label": self.label, "top": top}


def stream_predictions(
    state: ModelState, inputs: Iterable[LazyImage] | Tensor, top: int, reject: float | None, skip_damaged: bool
) -> Iterator[Prediction]:
    """Check the arguments at once, and return an iterator that does the work as it is read."""
    if top < 1:
        raise FscilError(f"top must be at least 1, not {top}.")
    thresholds = None if reject is None else state.centroids.new_tensor(state.thresholds(reject))

    def predictions() -> Iterator[Prediction]:
        if isinstance(inputs, Tensor):
            named_chunks = _chunks_of_features(state, inputs)
        else:
            named_chunks = _chunks_of_images(state, inputs, skip_damaged)
        for names, features in named_chunks:
            yield from _predict(state, names, features, top, thresholds)

    return predictions()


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
    scored = score(state.engine, features, state.centroids)
    scores = scored.scores
    ranking = scores.argsort(dim=1, descending=True, stable=True)[:, :top]
    probabilities = (scores / state.temperature).softmax(1).gather(1, ranking).tolist()
    is_accepted = [True] * len(names)
    if thresholds is not None and state.calibration:
        is_accepted = (scored.familiarity(state.calibration.weights) >= thresholds[ranking[:, 0]]).tolist()
    for row, labels in enumerate(ranking.tolist()):
        classes = [state.classes[label] for label in labels]
        answer = classes[0] if is_accepted[row] else None
        yield Prediction(names[row], answer, tuple(zip(classes, probabilities[row], strict=True)))
