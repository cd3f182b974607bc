"""Calibration and rejection of saved models, on features files: python benchmarks/rejection.py FEATURES_FOLDER"""

import sys
from pathlib import Path

import numpy as np
from loguru import logger
from safetensors.torch import load_file

import fscil_plugins as fscil

# Base classes, and the classes up to which five shots are added. The rest stay unseen.
FILES = {"flowers-dinov2": (60, 80), "flowers-resnet18": (60, 80), "cub-dinov2": (100, 150), "cub-resnet18": (100, 150)}


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected calibration error over 15 bins of equal width, in points."""
    bins = np.minimum(confidence * 15, 14).astype(int)
    return 100 * np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct)


def measure(model: fscil.Model, tensors: dict) -> str:
    answers, truth = model.predict(tensors["test.features"], top=1, reject=0.05), tensors["test.labels"].numpy()
    chosen, confidence, rejected = np.array([(int(a.top[0][0]), a.top[0][1], a.label is None) for a in answers]).T
    known = truth < len(model.classes)
    error = calibration_error(confidence[known], (chosen == truth)[known])
    return (
        f"{len(model.classes)} | {error:.1f} | {100 * rejected[known].mean():.1f} | {100 * rejected[~known].mean():.1f}"
    )


if __name__ == "__main__":
    logger.remove()
    print("| Features | Classes | Calibration error | Known rejected | Unseen rejected |\n|---|---:|---:|---:|---:|")
    for name, (base, grown) in FILES.items():
        tensors = load_file(Path(sys.argv[1], f"{name}.safetensors"))
        features, labels = tensors["train.features"], tensors["train.labels"]
        model = fscil.fit((features[labels < base], labels[labels < base]))
        print(f"| `{name}` | {measure(model, tensors)} |")
        rows = np.concatenate([np.flatnonzero(labels == label)[:5] for label in range(base, grown)])
        model.add((features[rows], labels[rows]))
        print(f"| `{name}` | {measure(model, tensors)} |", flush=True)
