"""Ranks frozen backbones for the `frozen` presets, on pseudo-sessions of CIFAR-100's base training images.

It reads no test image and no novel class: python benchmarks/frozen.py FOLDER
"""

import functools
import sys
from pathlib import Path

import torch
import torch.nn.functional as F

from fscil_builtin.classifiers._pseudo_sessions import _draw_flat_session, _mean_scores
from fscil_builtin.classifiers._whitening import embed
from fscil_plugins import find_images
from fscil_plugins._data.python_inputs import read_images
from fscil_plugins._engine.engine import Engine
from fscil_plugins._engine.hardware import Hardware
from fscil_plugins._engine.networks.branch import make_branches
from fscil_plugins._plugins.composition import compose
from fscil_plugins._plugins.selection import select_plugins

BASE_CLASSES = 60
IMAGES_PER_CLASS = 24
PSEUDO_SESSIONS = 8

# Each candidate has one or more backbones, each with its image size.
VIT = ("vit-b16-21k", 224)
CANDIDATES = [
    [VIT],
    [("dinov2-b", 224)],
    [("dinov2-l", 140)],
    [("dinov2-l", 224)],
    [("dinov2-b", 224), VIT],
    [("dinov2-l", 140), VIT],
    [("dinov2-l", 224), VIT],
]


@functools.cache
def unit_features(folder: Path, backbone: str, size: int) -> torch.Tensor:
    """Return the features of each base class's first training images, class by class."""
    class_folders = sorted((folder / "train").iterdir())[:BASE_CLASSES]
    files = [file for class_folder in class_folders for file in find_images(class_folder)[:IMAGES_PER_CLASS]]
    composition = compose(select_plugins(f"{backbone},np", on_images=True), {f"{backbone}.size": size}, on_images=True)
    engine = Engine(composition, make_branches(composition), Hardware.choose(precision="bf16"), seed=0)
    return F.normalize(engine.encode(list(read_images(files))).by_branch[0].cpu())


def main() -> None:
    folder = Path(sys.argv[1])
    rows_by_class = list(torch.arange(BASE_CLASSES * IMAGES_PER_CLASS).split(IMAGES_PER_CLASS))
    generator = torch.Generator().manual_seed(0)
    pseudo_sessions = [_draw_flat_session(rows_by_class, generator) for _ in range(PSEUDO_SESSIONS)]
    for candidate in CANDIDATES:
        joined = torch.cat([unit_features(folder, backbone, size) for backbone, size in candidate], dim=1)
        scores = _mean_scores(embed(joined, power=1.0, scales=torch.ones(1)), pseudo_sessions)
        names = " and ".join(f"{backbone} at {size}" for backbone, size in candidate)
        print(f"{100 * scores.max():6.1f}  {names}", flush=True)


if __name__ == "__main__":
    main()
