"""Compares saved models' heads on classes of several looks: python benchmarks/looks.py FEATURES_FOLDER

Different species under one name stand in for the looks. Each cell is a mean recall by class, over four draws.
"""

import collections
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from loguru import logger
from safetensors.torch import load_file

import fscil_plugins as fscil

FILES = ("flowers-dinov2", "flowers-resnet18", "cub-dinov2", "cub-resnet18")
HEADS = ("whitened", "looks")
SPECIES = 100
DRAWS = 4

Groups = list[torch.Tensor]


def cases(train: Groups, test: Groups) -> Iterator[tuple[Groups, dict[str, dict[int, torch.Tensor]]]]:
    """Yield each class's training rows, and for each column the test rows by label."""
    yield [rows[:10] for rows in train[:30]], {"One look": dict(enumerate(test[:30]))}
    five_looks = [torch.cat([rows[:5] for rows in train[label::20]]) for label in range(20)]
    yield five_looks, {"Five looks": {label: torch.cat(test[label::20]) for label in range(20)}}
    with_rare = [torch.cat([train[label][:20], train[20 + label][:3]]) for label in range(10)]
    yield with_rare + [rows[:20] for rows in train[10:20]], {"A rare look": dict(enumerate(test[20:30]))}
    columns = {"One photo": dict(enumerate(test[20:40], 20)), "Beside those": dict(enumerate(test[:20]))}
    yield [rows[:20] for rows in train[:20]] + [rows[:1] for rows in train[20:40]], columns


def drawn_species(tensors: dict[str, torch.Tensor], seed: int) -> tuple[Groups, Groups]:
    random = torch.Generator().manual_seed(seed)
    order = torch.randperm(SPECIES, generator=random)
    train, test = (
        [tensors[f"{part}.features"][tensors[f"{part}.labels"] == label] for label in order]
        for part in ("train", "test")
    )
    return [rows[torch.randperm(len(rows), generator=random)] for rows in train], test


def recall(model: fscil.Model, queries: dict[int, torch.Tensor]) -> float:
    return np.mean([figures["accuracy"] for figures in model.evaluate(queries).classes.values()])


def main() -> None:
    logger.remove()
    for number, file in enumerate(FILES):
        tensors = load_file(Path(sys.argv[1], f"{file}.safetensors"))
        cells = collections.defaultdict(list)
        for seed in range(DRAWS):
            for groups, columns in cases(*drawn_species(tensors, seed)):
                models = [fscil.fit(dict(enumerate(groups)), head) for head in HEADS]
                for column, queries in columns.items():
                    cells[column].append([recall(model, queries) for model in models])
        if number == 0:
            print(f"| Features | {' | '.join(cells)} |\n|---|{'---:|' * len(cells)}")
        texts = [" / ".join(f"{figure:.1f}" for figure in np.mean(pairs, 0)) for pairs in cells.values()]
        print(f"| `{file}` | {' | '.join(texts)} |", flush=True)


if __name__ == "__main__":
    main()
