"""Measures the calibration and rejection of saved models: python benchmarks/rejection.py FEATURES_FOLDER"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from loguru import logger
from safetensors.torch import load_file

import fscil_plugins as fscil

# For each file, the number of base classes, and the number of classes after adding. The rest stay unseen.
FILES = {"flowers-dinov2": (60, 80), "flowers-resnet18": (60, 80), "cub-dinov2": (100, 150), "cub-resnet18": (100, 150)}

BINS = 15
SHOTS = 5
SIZES_WHILE_GROWING = (3, 10, 25, 50, 100)


class Figures(NamedTuple):
    """A model's figures on the test images, in points."""

    calibration_error: float
    error_by_chance: float
    known_rejected: float
    unseen_rejected: float


def calibration_error(confidence: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error over bins of equal width, in points."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return 100 * np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(is_correct)


def error_by_chance(confidence: np.ndarray) -> float:
    """Return the mean calibration error that so few images would show if every probability were exactly right."""
    draws = np.random.default_rng(0).random((100, len(confidence))) < confidence
    return np.mean([calibration_error(confidence, is_correct) for is_correct in draws])


def measure(model: fscil.Model, tensors: dict) -> Figures:
    answers = model.predict(tensors["test.features"], top=1, reject=0.05)
    labels = tensors["test.labels"].numpy()
    is_correct = np.array([int(answer.top[0][0]) for answer in answers]) == labels
    confidence = np.array([answer.top[0][1] for answer in answers])
    is_rejected = np.array([answer.label is None for answer in answers])
    is_known = labels < len(model.classes)
    return Figures(
        calibration_error(confidence[is_known], is_correct[is_known]),
        error_by_chance(confidence[is_known]),
        100 * is_rejected[is_known].mean(),
        100 * is_rejected[~is_known].mean() if not is_known.all() else np.nan,
    )


def fit_first(classes: int, tensors: dict) -> fscil.Model:
    is_base = tensors["train.labels"] < classes
    return fscil.fit((tensors["train.features"][is_base], tensors["train.labels"][is_base]))


def grow_to(classes: int, model: fscil.Model, tensors: dict) -> None:
    """Add the next classes one at a time, each by its first five training images."""
    for label in range(len(model.classes), classes):
        model.add({str(label): tensors["train.features"][tensors["train.labels"] == label][:SHOTS]})


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    logger.remove()
    tensors_by_name = {name: load_file(Path(sys.argv[1], f"{name}.safetensors")) for name in FILES}
    print("| Features | Classes | Calibration error | Known rejected | Unseen rejected |\n|---|---:|---:|---:|---:|")
    for name, tensors in tensors_by_name.items():
        model = fit_first(FILES[name][0], tensors)
        for classes in FILES[name]:
            grow_to(classes, model, tensors)
            figures = measure(model, tensors)
            columns = figures.calibration_error, figures.known_rejected, figures.unseen_rejected
            print_row(f"`{name}`", classes, *(f"{figure:.1f}" for figure in columns))

    print()
    print_row("Features", *(f"{classes} classes" for classes in SIZES_WHILE_GROWING))
    print("|---|" + "---:|" * len(SIZES_WHILE_GROWING))
    for name, tensors in tensors_by_name.items():
        model = fit_first(SIZES_WHILE_GROWING[0], tensors)
        cells = []
        for classes in SIZES_WHILE_GROWING:
            grow_to(classes, model, tensors)
            figures = measure(model, tensors)
            cells.append(f"{figures.calibration_error:.1f} ({figures.error_by_chance:.1f})")
        print_row(f"`{name}`", *cells)


if __name__ == "__main__":
    main()
