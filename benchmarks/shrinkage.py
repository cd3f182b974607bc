"""Searches fecam's shrinkage, as a multiple of the variance within a base class, on validation sessions.

Usage: python benchmarks/shrinkage.py FOLDER, where the folder has the features files of docs/results.md.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

import fscil_plugins as fscil

SIZES = {"flowers": (60, 5), "cub": (100, 10)}
MULTIPLES = (1, 3, 10, 30, 100, 300)


def harmonic_means(file: Path, base: int, ways: int) -> list[float]:
    tensors = load_file(file)
    features, labels = tensors["train.features"].float(), tensors["train.labels"]
    variance = float(torch.stack([features[labels == label].var(0).mean() for label in range(base)]).mean())
    settings = {"dataset": file, "base": base, "ways": ways, "validate": True}
    results = [fscil.run("fecam", options={"fecam.shrinkage": one * variance}, **settings) for one in MULTIPLES]
    return [round(result["summary"]["harmonic"]["mean"], 1) for result in results]


if __name__ == "__main__":
    print("multiples", *MULTIPLES)
    for data, sizes in SIZES.items():
        for backbone in ("resnet18", "dinov2"):
            print(data, backbone, *harmonic_means(Path(sys.argv[1], f"{data}-{backbone}.safetensors"), *sizes))
