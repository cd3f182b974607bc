"""Choose the defaults of ln, gat, sgd and the temperatures by `harmonic` on base pseudo-sessions.

Only the base classes' training features are read: python benchmarks/defaults.py FEATURES_FOLDER OUT
"""

import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

BASE_CLASSES = {"cub-dinov2": 100, "cub-resnet18": 100, "flowers-resnet18": 60}
KEPT_CLASSES, PSEUDO_BASE, WAYS = 60, 36, 6

SEARCHES = {
    "ln": ("ln,ncm", {"ln.lr": [1e-3, 3e-3], "ln.session_lr": [1e-4, 3e-4, 1e-3, 3e-3]}),
    "temperatures": ("ln,ncm", {"ln.temperature": [0.5, 1, 2, 4], "ncm.temperature": [0.01, 0.02, 0.05, 0.1]}),
    "gat": ("gat", {"gat.lr": [1e-5, 3e-5, 1e-4, 3e-4, 1e-3]}),
    "gat-temperature": ("gat,ncm", {"gat.temperature": [0.1, 0.25, 0.5, 1, 2]}),
    "sgd": ("sgd", {"sgd.lr": [0.03, 0.1, 0.15, 0.2, 0.3, 1, 3]}),
}


def write_pseudo_benchmark(source: Path, base: int, target: Path) -> None:
    """Sixty base classes in random order, with every third training image as a query."""
    tensors = load_file(source)
    is_base = tensors["train.labels"] < base
    labels = torch.randperm(base, generator=torch.Generator().manual_seed(0))[tensors["train.labels"][is_base]]
    features, query = tensors["train.features"][is_base], torch.arange(len(labels)) % 3 == 0
    splits = {"train": ~query & (labels < KEPT_CLASSES), "test": query & (labels < KEPT_CLASSES)}
    values = {"features": features, "labels": labels}
    save_file({f"{split}.{key}": values[key][rows] for split, rows in splits.items() for key in values}, target)


def search(name: str, out: Path) -> None:
    plugins, axes = SEARCHES[name]
    lines = ["[run]", f'plugins = "{plugins}"', f"base = {PSEUDO_BASE}", f"ways = {WAYS}", 'draw = "random"', "[axes]"]
    crossed = axes | {"dataset": [f"{data}.safetensors" for data in BASE_CLASSES], "seed": [0, 1]}
    (out / f"{name}.toml").write_text("\n".join(lines + [f'"{key}" = {json.dumps(v)}' for key, v in crossed.items()]))
    command = [sys.executable, "-m", "fscil_plugins", "grid", out / f"{name}.toml", "--out", out / name]
    subprocess.run(command, check=True, capture_output=True)
    scores: dict[str, list[float]] = {}
    for row in csv.DictReader((out / name / "results.csv").read_text().splitlines()):
        scores.setdefault(" ".join(f"{axis}={row[axis]}" for axis in axes), []).append(float(row["harmonic"]))
    for setting, values in sorted(scores.items(), key=lambda item: -sum(item[1])):
        print(f"{statistics.fmean(values):6.2f}  {plugins}  {setting}", flush=True)


if __name__ == "__main__":
    features, out = map(Path, sys.argv[1:3])
    out.mkdir(parents=True, exist_ok=True)
    for data, base in BASE_CLASSES.items():
        write_pseudo_benchmark(features / f"{data}.safetensors", base, out / f"{data}.safetensors")
    for name in sys.argv[3:] or SEARCHES:
        search(name, out)
