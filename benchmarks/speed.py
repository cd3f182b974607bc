"""Measures both sides of each ratio on the CPU in one run, and prints a Markdown table. Give it an idle machine."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from loguru import logger
from safetensors.torch import save_file

import fscil_plugins as fscil
import fscil_registry as registry
import peers
from encoding import flowers, large_transformer, prediction
from fscil_builtin._attention import attention_logits, initial_weights
from fscil_plugins._benchmark.datasets import default_root
from measuring import DIMENSIONS, Comparison, clusters, median_seconds, python
from models import adding, large_models

# A run in a process of its own, which prints its seconds and its peak memory in GB. Imports aren't timed.
# The peak comes from Linux's /proc, since that of `resource` starts at the parent's.
TIMED_RUN = """
import json, re, sys, time, torch._dynamo
from fscil_plugins import run
started = time.perf_counter()
run(sys.argv[1], dataset=sys.argv[2], base=900, ways=20, device="cpu")
seconds = time.perf_counter() - started
peak_kilobytes = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print(json.dumps([seconds, int(peak_kilobytes) / 1e6]))
"""


def heads(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time each built-in head at its defaults, with eight later sessions and with one. Start-up isn't timed."""

    def seconds(head: str, sessions: int) -> float:
        settings = {"dataset": arguments.features, "protocol": "cub200", "sessions": sessions, "device": "cpu"}
        return median_seconds(lambda: fscil.run(head, **settings), repeats=3)

    for head in [entry.name for entry in registry.entries(["classifier"]) if entry.package == "fscil-plugins"]:
        eight, one = seconds(head, 8), seconds(head, 1)
        yield Comparison(f"`{head}`, eight sessions", f"{eight:.1f} s", f"{one:.1f} s for one", f"{eight / one:.2f}")


def attention(arguments: argparse.Namespace) -> Iterator[Comparison]:
    random = torch.Generator().manual_seed(0)
    weights = initial_weights(DIMENSIONS, random)
    prototypes, queries = torch.randn(1200, DIMENSIONS, generator=random).split([200, 1000])
    gap = (attention_logits(weights, prototypes, queries) - peers.attention(weights, prototypes, queries)).abs().max()
    ours = median_seconds(lambda: attention_logits(weights, prototypes, queries), repeats=5)
    theirs = median_seconds(lambda: peers.attention(weights, prototypes, queries))
    work = f"`gat`, 1,000 queries at 200 classes; logits within {gap:.0e}"
    yield Comparison(work, f"{1000 * ours:.0f} ms", f"{1000 * theirs:.0f} ms", f"{theirs / ours:.0f}x")


def write_clusters(path: Path, classes: int, train: int, test: int, random: torch.Generator) -> Path:
    """Write a features file with these numbers of training and test images per class."""
    tensors = {}
    for part, count in (("train", train), ("test", test)):
        tensors[f"{part}.features"], tensors[f"{part}.labels"] = clusters(classes, count, random)
    save_file(tensors, path)
    return path


def scale(arguments: argparse.Namespace) -> Iterator[Comparison]:
    random = torch.Generator().manual_seed(1)
    with tempfile.TemporaryDirectory() as folder:
        small_file = write_clusters(Path(folder, "small"), classes=1000, train=9, test=1, random=random)
        large_file = write_clusters(Path(folder, "large"), classes=1000, train=90, test=10, random=random)
        for head in ("np", "ncm", "ln", "gat", "whitened", "looks"):
            small, _ = json.loads(python("-c", TIMED_RUN, head, small_file))
            large, memory = json.loads(python("-c", TIMED_RUN, head, large_file))
            work = f"`{head}`, 1,000 classes and 100,000 images; peak {memory:.1f} GB"
            yield Comparison(work, f"{large:.1f} s", f"{small:.1f} s for a tenth", f"{large / small:.1f} of its time")


MEASUREMENTS = {
    function.__name__: function
    for function in (flowers, large_transformer, prediction, heads, attention, scale, adding, large_models)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--root", default=str(default_root()), help="the folder that holds flowers102")
    parser.add_argument("--features", default="features/cub-dinov2.safetensors", help="a features file of CUB-200")
    parser.add_argument("--cache", help="an empty folder in which to keep what is encoded")
    arguments = parser.parse_args()
    logger.remove()
    print("| Work | fscil | Against | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FSCIL_CACHE"] = arguments.cache or scratch
        for name in arguments.only or MEASUREMENTS:
            for comparison in MEASUREMENTS[name](arguments):
                print(f"| {' | '.join(comparison)} |", flush=True)


if __name__ == "__main__":
    main()
