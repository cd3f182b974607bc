"""Measures a model on labelled photos."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import attrs
from loguru import logger

from .._common.errors import FscilError, listing
from .._common.terminal import TextTable, render
from .._data.items import Data, inputs_of, marks_of
from .._data.lazy_image import LazyImage
from .._data.names import warn_of_similar_names
from .given_photos import names_of
from .predictions import Prediction, stream_predictions
from .state import USUAL_RATE, ModelState
from .table import NO_MARK

_CONFUSIONS_SHOWN = 10


@attrs.frozen
class Mistake:
    """A photo that a model got wrong.

    Attributes:
        path: the photo's file, or else its position among the inputs.
        true_class: the class that it has.
        label: the class that the model chose.
        probability: the model's probability of that choice, from 0 to 1.
    """

    path: str
    true_class: str
    label: str
    probability: float
    _image: LazyImage | None = attrs.field(default=None, eq=False, repr=False)


@attrs.frozen
class Rejection:
    """How a model rejects at one rate. The shares are in percent, and None where there are no such photos.

    Attributes:
        rate: the rate of false rejections that was asked for, from 0 to 1.
        known_rejected: the share of the photos of the model's classes that it calls unknown.
        unknown_rejected: that of the photos of other classes.
        accepted: those photos of other classes that it gave a label, with the most confident first.
    """

    rate: float
    known_rejected: float | None
    unknown_rejected: float | None
    accepted: list[Mistake]


@attrs.frozen
class Evaluation:
    """A model's accuracy on labelled photos, in percent. It counts each photo's first choice, rejected or not.

    Attributes:
        accuracy: over the photos of the model's classes, or None if there are none.
        classes: for each of these classes that has photos, the number of `images` and their `accuracy`.
        mistakes: the photos of these classes that it got wrong, with the most confident first.
        unknown_classes: the number of photos of each class that the model lacks.
        rejection: how it rejects, or None if it is uncalibrated.
        trained_on: the photos that the model has learned. They would flatter it, so no figure counts them.
        skipped: a sentence on each other kind of file that was left out, such as damaged ones.
    """

    accuracy: float | None
    classes: dict[str, dict[str, float]]
    mistakes: list[Mistake]
    unknown_classes: dict[str, int]
    rejection: Rejection | None
    trained_on: list[str]
    skipped: list[str] = attrs.field(factory=list)

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """Each true class with a wrong label and the number of such photos, the most frequent first."""
        counts = collections.Counter((mistake.true_class, mistake.label) for mistake in self.mistakes)
        return [(true_class, label, count) for (true_class, label), count in counts.most_common()]

    @property
    def summary(self) -> list[str]:
        """The main figures, as sentences."""
        lines = []
        if self.accuracy is not None:
            images = sum(figures["images"] for figures in self.classes.values())
            lines.append(f"Accuracy: {self.accuracy:.1f}% of {images} images in {len(self.classes)} classes.")
        rejection = self.rejection
        if rejection and rejection.known_rejected is not None:
            lines.append(f"With --reject {rejection.rate:g}, it calls {rejection.known_rejected:.1f}% of them unknown.")
        if self.unknown_classes:
            names = [f"'{name}'" for name in self.unknown_classes]
            lacking = f"The model lacks {listing(names, at_most=5)}."
            images = sum(self.unknown_classes.values())
            if rejection:
                share = f"{rejection.unknown_rejected:.1f}% of these {images} images"
                lines.append(f"{lacking} With --reject {rejection.rate:g}, it calls {share} unknown.")
            else:
                lines.append(f"{lacking} It is uncalibrated, and so can't reject these {images} images.")
        if self.trained_on:
            lines.append(f"It has learned {len(self.trained_on)} of the images, which are left out.")
        return lines

    def as_json(self) -> dict[str, Any]:
        """Return what `fscil evaluate --json` prints."""
        rejection = None
        if self.rejection:
            accepted = [_mistake_as_json(mistake) for mistake in self.rejection.accepted]
            rejection = attrs.asdict(self.rejection, recurse=False) | {"accepted": accepted}
        return {
            "accuracy": self.accuracy,
            "classes": self.classes,
            "mistakes": [_mistake_as_json(mistake) for mistake in self.mistakes],
            "confusions": [{"class": true, "label": label, "images": count} for true, label, count in self.confusions],
            "unknown_classes": self.unknown_classes,
            "rejection": rejection,
            "trained_on": self.trained_on,
            "skipped": self.skipped,
        }

    def __str__(self) -> str:
        blocks: list[str | TextTable] = []
        if self.classes:
            rows = [[name, str(one["images"]), f"{one['accuracy']:.1f}"] for name, one in self.classes.items()]
            blocks += [TextTable(["class", "images", "accuracy"], rows), ""]
        if self.mistakes:
            rows = [[true, label, str(count)] for true, label, count in self.confusions[:_CONFUSIONS_SHOWN]]
            blocks += [TextTable(["most confused", "taken for", "images"], rows, left_aligned=2), ""]
        return render(*blocks, *self.summary)


def _mistake_as_json(mistake: Mistake) -> dict[str, object]:
    return {
        "path": mistake.path,
        "class": mistake.true_class,
        "label": mistake.label,
        "probability": mistake.probability,
    }


@attrs.frozen
class _Answer:
    """A prediction beside the truth."""

    prediction: Prediction
    true_class: str
    image: LazyImage | None

    @property
    def is_right(self) -> bool:
        return self.prediction.top[0][0] == self.true_class

    @property
    def is_rejected(self) -> bool:
        return self.prediction.label is None


def evaluate(state: ModelState, data: Data, reject: float | None) -> Evaluation:
    if reject is None and state.calibration:
        reject = USUAL_RATE
    known_names = set(state.table.all_classes)
    warn_of_similar_names([name for name in data.classes if name not in known_names], state.table.all_classes)
    if reject is None and known_names.isdisjoint(data.classes):
        raise FscilError(
            f"The model has none of the classes {listing(data.classes)}. It has {listing(state.table.all_classes)}."
        )

    is_learned = _is_learned(state, data)
    rows = [row for row in range(len(data.items)) if not is_learned[row]]
    inputs = inputs_of(data, rows)
    state.check_inputs(inputs)
    names = names_of(data)
    predictions = list(stream_predictions(state, inputs, top=1, reject=reject, skip_damaged=False))
    images = inputs if isinstance(inputs, list) else [None] * len(predictions)
    answers = [
        _Answer(attrs.evolve(prediction, path=names[row]), data.classes[data.items[row].label], image)
        for prediction, row, image in zip(predictions, rows, images, strict=True)
    ]
    known = [answer for answer in answers if answer.true_class in known_names]
    unknown = [answer for answer in answers if answer.true_class not in known_names]
    return Evaluation(
        accuracy=_percent([answer.is_right for answer in known]),
        classes=_figures_by_class(known, state.table.all_classes),
        mistakes=_as_mistakes([answer for answer in known if not answer.is_right]),
        unknown_classes=dict(collections.Counter(answer.true_class for answer in unknown)),
        rejection=None if reject is None else _rejection(reject, known, unknown),
        trained_on=list(itertools.compress(names, is_learned)),
        skipped=list(data.notes),
    )


def _percent(flags: Sequence[bool]) -> float | None:
    return 100 * sum(flags) / len(flags) if flags else None


def _figures_by_class(answers: list[_Answer], classes: Sequence[str]) -> dict[str, dict[str, float]]:
    by_class: dict[str, list[bool]] = {name: [] for name in classes}
    for answer in answers:
        by_class[answer.true_class].append(answer.is_right)
    return {
        name: {"images": len(rights), "accuracy": 100 * sum(rights) / len(rights)}
        for name, rights in by_class.items()
        if rights
    }


def _as_mistakes(answers: list[_Answer]) -> list[Mistake]:
    mistakes = [Mistake(one.prediction.path, one.true_class, *one.prediction.top[0], one.image) for one in answers]
    return sorted(mistakes, key=lambda mistake: mistake.probability, reverse=True)


def _rejection(rate: float, known: list[_Answer], unknown: list[_Answer]) -> Rejection:
    return Rejection(
        rate=rate,
        known_rejected=_percent([answer.is_rejected for answer in known]),
        unknown_rejected=_percent([answer.is_rejected for answer in unknown]),
        accepted=_as_mistakes([answer for answer in unknown if not answer.is_rejected]),
    )


def _is_learned(state: ModelState, data: Data) -> list[bool]:
    learned = {*state.table.marks.tolist(), *state.trained_marks}
    if NO_MARK in learned:
        logger.info("This model is from an earlier fscil, and can't tell whether it was trained on these images.")
    return [mark in learned for mark in marks_of(data)]
