"""Predicts the classes of any number of images, a few at a time."""

import math
from collections.abc import Iterable, Iterator

import attrs
from loguru import logger
from torch import Tensor

from .._common.errors import FscilError, listing
from .._common.streams import chunks
from .._data.lazy_image import LazyImage, damaged_images_error, problems_of
from .._engine.features import Features
from .calibrating.familiarity import COSINE_ALONE, score, unit_features
from .state import USUAL_RATE, ModelState
from .table import Photo

_IMAGES_AT_ONCE = {"cpu": 64, "cuda": 1024}
_FEATURES_AT_ONCE = 256
_NEAREST_PHOTOS = 3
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
        unfamiliar: whether the image would be rejected, at the rate `reject` or else at 0.05. An uncalibrated model
            calls none unfamiliar.
        familiarity: what that is decided by. It is higher for an image that is more like the photos of its class.
        nearest: pairs of a learned photo and its cosine with the image, for the three most similar.
    """

    path: str
    label: str | None
    top: tuple[tuple[str, float], ...]
    unfamiliar: bool
    familiarity: float
    nearest: tuple[tuple[Photo, float], ...]

    def as_json(self) -> dict[str, object]:
        """Return what `fscil predict --json` prints for this image."""
        top = [{"label": label, "probability": probability} for label, probability in self.top]
        return {
            "path": self.path,
            "label": self.label,
            "top": top,
            "unfamiliar": self.unfamiliar,
            "familiarity": self.familiarity,
            "nearest": [attrs.asdict(photo) | {"similarity": similarity} for photo, similarity in self.nearest],
        }


def stream_predictions(
    state: ModelState, inputs: Iterable[LazyImage] | Tensor, top: int, reject: float | None, skip_damaged: bool
) -> Iterator[Prediction]:
    """Check the arguments at once, and return an iterator that does the work as it is read."""
    if top < 1:
        raise FscilError(f"top must be at least 1, not {top}.")
    state.probes.check_for_predicting()
    if reject is not None:
        thresholds = state.thresholds(reject)
    elif state.calibration and state.calibration.supports(USUAL_RATE):
        thresholds = state.thresholds(USUAL_RATE)
    else:
        thresholds = [-math.inf] * len(state.table.all_classes)

    def predictions() -> Iterator[Prediction]:
        if isinstance(inputs, Tensor):
            named_chunks = _chunks_of_features(state, inputs)
        else:
            named_chunks = _chunks_of_images(state, inputs, skip_damaged)
        for names, features in named_chunks:
            for prediction in _predict(state, names, features, top, thresholds):
                is_rejected = prediction.unfamiliar and reject is not None
                yield attrs.evolve(prediction, label=None) if is_rejected else prediction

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
    state: ModelState, names: list[str], features: Features, top: int, thresholds: list[float]
) -> Iterator[Prediction]:
    scored = score(state.engine, features, state.learned.centroids)
    scores = scored.scores
    ranking = scores.argsort(dim=1, descending=True, stable=True)[:, :top]
    probabilities = (scores / state.learned.temperature).softmax(1).gather(1, ranking).tolist()
    weights = state.calibration.weights if state.calibration else scores.new_tensor(COSINE_ALONE)
    familiarities = scored.familiarity(weights).tolist()
    nearest = _nearest_photos(state, features)
    all_classes = state.table.all_classes
    for row, labels in enumerate(ranking.tolist()):
        classes = [all_classes[label] for label in labels]
        yield Prediction(
            path=names[row],
            label=classes[0],
            top=tuple(zip(classes, probabilities[row], strict=True)),
            unfamiliar=familiarities[row] < thresholds[labels[0]],
            familiarity=familiarities[row],
            nearest=nearest[row],
        )


def _nearest_photos(state: ModelState, features: Features) -> list[tuple[tuple[Photo, float], ...]]:
    queries = unit_features(state.engine, features)
    if state.unit_features is None:
        return [()] * len(queries)
    cosines, rows = (queries @ state.unit_features.T).topk(min(_NEAREST_PHOTOS, len(state.table)))
    pairs = zip(rows.tolist(), cosines.tolist(), strict=True)
    return [tuple(zip(map(state.table.photo, own_rows), own_cosines, strict=True)) for own_rows, own_cosines in pairs]
