"""Measures the calibration and rejection of saved models: python benchmarks/rejection.py FEATURES_FOLDER"""

import sys
from pathlib import Path

import numpy as np
from loguru import logger
from safetensors.torch import load_file

import fscil_plugins as fscil

# For each file, the number of base classes, and the number of classes after adding. The rest stay unseen.
FILES = {"flowers-dinov2": (60, 80), "flowers-resnet18": (60, 80), "cub-dinov2": (100, 150), "cub-resnet18": (100, 150)}

BINS = 15
SHOTS = 5


def calibration_error(confidence: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error over bins of equal width, in points."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return 100 * np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(is_correct)


def print_row(name: str, model: fscil.Model, tensors: dict) -> None:
    answers = model.predict(tensors["test.features"], top=1, reject=0.05)
    labels = tensors["test.labels"].numpy()
    is_correct = np.array([int(answer.top[0][0]) for answer in answers]) == labels
    confidence = np.array([answer.top[0][1] for answer in answers])
    is_rejected = np.array([answer.label is None for answer in answers])
    is_known = labels < len(model.classes)
    error = calibration_error(confidence[is_known], is_correct[is_known])
    known_rejected = 100 * is_rejected[is_known].mean()
    unseen_rejected = 100 * is_rejected[~is_known].mean()
    print(
        f"| `{name}` | {len(model.classes)} | {error:.1f} | {known_rejected:.1f} | {unseen_rejected:.1f} |", flush=True
    )


def main() -> None:
    logger.remove()
    print("| Features | Classes | Calibration error | Known rejected | Unseen rejected |\n|---|---:|---:|---:|---:|")
    for name, (base_classes, all_classes) in FILES.items():
        tensors = load_file(Path(sys.argv[1], f"{name}.safetensors"))
        features = tensors["train.features"]
        labels = tensors["train.labels"]
        model = fscil.fit((features[labels < base_classes], labels[labels < base_classes]))
        print_row(name, model, tensors)
        shots = np.concatenate([np.flatnonzero(labels == label)[:SHOTS] for label in range(base_classes, all_classes)])
        model.add((features[shots], labels[shots]))
        print_row(name, model, tensors)


if __name__ == "__main__":
    main()
