"""Ranks the defaults of ln, gat, sgd and the temperatures by `harmonic` on base pseudo-sessions.

It reads only the base classes' training features: python benchmarks/defaults.py FEATURES_FOLDER OUT [SEARCH...]
"""

import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file

BASE_CLASSES = {"cub-dinov2": 100, "cub-resnet18": 100, "flowers-resnet18": 60}

# Of each file's base classes, this many are kept. Some play base classes, and the rest come in sessions.
KEPT_CLASSES = 60
PSEUDO_BASE_CLASSES = 36
WAYS = 6


class Search(NamedTuple):
    """One grid. `fixed` has the options that stay the same in it, where they differ from the defaults."""

    plugins: str
    axes: dict[str, list[float]]
    fixed: tuple[str, ...] = ()


SEARCHES = {
    # The learning rates come first, so they are scored at neutral temperatures and not at the ones chosen after them.
    "ln": Search(
        "ln,ncm",
        {"ln.lr": [1e-3, 3e-3], "ln.session_lr": [1e-4, 3e-4, 1e-3, 3e-3]},
        fixed=("ln.temperature=1", "ncm.temperature=0.05"),
    ),
    "temperatures": Search("ln,ncm", {"ln.temperature": [0.5, 1, 2, 4], "ncm.temperature": [0.01, 0.02, 0.05, 0.1]}),
    "gat": Search("gat", {"gat.lr": [1e-5, 3e-5, 1e-4, 3e-4, 1e-3]}),
    "gat-temperature": Search("gat,ncm", {"gat.temperature": [0.1, 0.25, 0.5, 1, 2]}),
    "sgd": Search("sgd", {"sgd.lr": [0.03, 0.1, 0.15, 0.2, 0.3, 1, 3]}),
}


def write_pseudo_benchmark(source: Path, base_classes: int, target: Path) -> None:
    """Write some base classes in random order as a features file, with every third training image for testing."""
    tensors = load_file(source)
    is_base = tensors["train.labels"] < base_classes
    features = tensors["train.features"][is_base]
    shuffled_labels = torch.randperm(base_classes, generator=torch.Generator().manual_seed(0))
    labels = shuffled_labels[tensors["train.labels"][is_base]]
    is_kept = labels < KEPT_CLASSES
    is_query = torch.arange(len(labels)) % 3 == 0
    written = {}
    for part, rows in (("train", is_kept & ~is_query), ("test", is_kept & is_query)):
        written[f"{part}.features"] = features[rows]
        written[f"{part}.labels"] = labels[rows]
    save_file(written, target)


def grid_text(search: Search) -> str:
    axes = search.axes | {"dataset": [f"{name}.safetensors" for name in BASE_CLASSES], "seed": [0, 1]}
    lines = ["[run]", f'plugins = "{search.plugins}"', f"base = {PSEUDO_BASE_CLASSES}", f"ways = {WAYS}"]
    lines += ['draw = "random"', *search.fixed, "[axes]"]
    lines += [f'"{axis}" = {json.dumps(values)}' for axis, values in axes.items()]
    return "\n".join(lines)


def run_and_print(name: str, out: Path) -> None:
    """Run one search, and print its settings with the best first."""
    search = SEARCHES[name]
    file = out / f"{name}.toml"
    file.write_text(grid_text(search))
    command = [sys.executable, "-m", "fscil_plugins", "grid", file, "--out", out / name]
    subprocess.run(command, check=True, capture_output=True)

    scores: dict[str, list[float]] = {}
    for row in csv.DictReader((out / name / "results.csv").read_text().splitlines()):
        setting = " ".join(f"{axis}={row[axis]}" for axis in search.axes)
        scores.setdefault(setting, []).append(float(row["harmonic"]))
    means = {setting: statistics.fmean(values) for setting, values in scores.items()}
    for setting in sorted(means, key=means.get, reverse=True):
        print(f"{means[setting]:6.2f}  {search.plugins}  {setting}", flush=True)


def main() -> None:
    features_folder = Path(sys.argv[1])
    out = Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    for name, base_classes in BASE_CLASSES.items():
        write_pseudo_benchmark(features_folder / f"{name}.safetensors", base_classes, out / f"{name}.safetensors")
    for name in sys.argv[3:] or SEARCHES:
        run_and_print(name, out)


if __name__ == "__main__":
    main()
