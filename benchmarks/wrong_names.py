"""Gives `whitened-text` wrong names for CIFAR-100's classes: python benchmarks/wrong_names.py FOLDER

Each cell is `last` on SigLIP 2's features, with the fixed shots.
"""

import sys
from pathlib import Path

from loguru import logger

import fscil_plugins as fscil

BASE_CLASSES = 60
SHOTS = (5, 1)


def moved_on(names: list[str]) -> list[str]:
    """Give each class the next one's name."""
    return names[1:] + names[:1]


def namings(names: list[str]) -> dict[str, list[str]]:
    numbered = [f"class {label}" for label in range(len(names))]
    base, novel = names[:BASE_CLASSES], names[BASE_CLASSES:]
    return {
        "All right": names,
        "All meaningless": numbered,
        "All shuffled": moved_on(names),
        "The novel ones meaningless": base + numbered[BASE_CLASSES:],
        "The novel ones shuffled": base + moved_on(novel),
    }


def print_row(title: str, head: str, folders: list[Path], names: list[str]) -> None:
    # The number keeps the classes in their order, and the text side drops it.
    names = [f"{label:03}.{name}" for label, name in enumerate(names)]
    train, test = (
        {name: fscil.find_images(one.parents[1] / part / one.name) for name, one in zip(names, folders, strict=True)}
        for part in ("train", "test")
    )
    settings = {"dataset": (train, test), "protocol": "cifar100", "precision": "int8"}
    results = [fscil.run(f"siglip2,{head}", shots=shots, **settings)["runs"][0] for shots in SHOTS]
    assert all(result["class_names"] == names for result in results)
    cells = " | ".join(f"{result['final']['last']:.1f}" for result in results)
    print(f"| {title} | {cells} |", flush=True)


def main() -> None:
    logger.remove()
    folders = sorted(Path(sys.argv[1], "train").iterdir())
    names = [folder.name for folder in folders]
    print_row("Not used: `whitened`", "whitened", folders, names)
    for title, given in namings(names).items():
        print_row(title, "whitened-text", folders, given)


if __name__ == "__main__":
    main()
