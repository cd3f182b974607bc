"""Compares what the default model sees of a photo, on training images alone: python benchmarks/framing.py DATA_ROOT"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from loguru import logger
from PIL import Image, ImageFilter, ImageOps

import fscil_plugins as fscil
from fscil_builtin.datasets.cub200 import Cub200
from fscil_builtin.datasets.flowers102 import Flowers102

CLASSES = 100
PHOTOS_PER_CLASS = 20
SHOTS = 5
DRAWS = 10
MEAN_COLOUR = (124, 116, 104)

# The bird takes about half of the width of a 4:3 photo.
SCENE = (500, 375)
BIRD_IN_SCENE = (260, 260)


def training_files(dataset: fscil.Dataset, root: Path) -> list[Path]:
    items = [item for item in dataset.load(root).items if not item.test]
    by_class = ([item.image for item in items if item.label == label] for label in range(CLASSES))
    return [file for files in by_class for file in files[:PHOTOS_PER_CLASS]]


def opened(file: Path) -> Image.Image:
    return Image.open(file).convert("RGB")


def in_a_scene(bird: Path, backdrop: Path) -> Image.Image:
    """Put a cropped bird in the middle of a blurred photo, which is the case that suits a centre crop best."""
    scene = ImageOps.fit(opened(backdrop), SCENE).filter(ImageFilter.GaussianBlur(12))
    small = ImageOps.contain(opened(bird), BIRD_IN_SCENE)
    scene.paste(small, ((scene.width - small.width) // 2, (scene.height - small.height) // 2))
    return scene


def between_bars(image: Image.Image) -> Image.Image:
    return ImageOps.pad(image, (max(image.size),) * 2, color=MEAN_COLOUR)


def encode(model: fscil.Model, photo: Callable[[int], Image.Image]) -> torch.Tensor:
    starts = range(0, CLASSES * PHOTOS_PER_CLASS, 100)
    return torch.cat([model.encode([photo(row) for row in range(start, start + 100)]) for start in starts])


def accuracies(features: torch.Tensor) -> np.ndarray:
    """For each draw, learn five photos of each class and test on its others."""
    labels = torch.arange(CLASSES).repeat_interleave(PHOTOS_PER_CLASS)
    found = []
    for draw in range(DRAWS):
        ranks = torch.rand(CLASSES, PHOTOS_PER_CLASS, generator=torch.Generator().manual_seed(draw)).argsort(1)
        is_shot = ranks.flatten() < SHOTS
        model = fscil.fit((features[is_shot], labels[is_shot]))
        found.append(model.evaluate((features[~is_shot], labels[~is_shot])).accuracy)
    return np.array(found)


def main() -> None:
    logger.remove()
    flowers, birds = (training_files(dataset, Path(sys.argv[1])) for dataset in (Flowers102(), Cub200()))
    backdrops = np.random.default_rng(0).permutation(flowers)
    sets = {
        "Flowers102": lambda row: opened(flowers[row]),
        "CUB-200, cropped to the bird": lambda row: opened(birds[row]),
        "Those birds, small and centred": lambda row: in_a_scene(birds[row], backdrops[row]),
    }
    centre, whole = (fscil.fit({"a": flowers[0], "b": flowers[-1]}, frame=frame) for frame in ("centre", "whole"))
    print("| Photos | Centre crop | Whole, squeezed | Whole, between bars | Mean of crop and squeezed |")
    print("|---|---:|---:|---:|---:|")
    for name, photo in sets.items():
        cropped, squeezed = encode(centre, photo), encode(whole, photo)
        barred = encode(whole, lambda row, photo=photo: between_bars(photo(row)))
        figures = [accuracies(features).mean() for features in (cropped, squeezed, barred, cropped + squeezed)]
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
