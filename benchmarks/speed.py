"""Measures both sides of each speed ratio in one run, and prints a Markdown table. Give it an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from loguru import logger
from safetensors.torch import save_file

import fscil_plugins as fscil
import peers
from fscil_builtin._attention import attention_logits, initial_weights
from fscil_builtin.backbones.resnet20 import ResNet20
from fscil_plugins._benchmark.datasets import default_root
from fscil_plugins._benchmark.job import Job, prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._benchmark.split import Split
from fscil_plugins._common.settings import Settings
from fscil_plugins._data.items import images_of
from fscil_plugins._data.lazy_image import LazyImage
from fscil_plugins._engine.engine import Engine

DIMENSIONS = 384  # Of DINOv2's features, which the synthetic ones stand for.
WARM_UP_IMAGES = 8

# A run in a process of its own, which prints its seconds and its peak memory in GB. Imports aren't timed.
# The peak comes from Linux's /proc, since that of `resource` starts at the parent's.
TIMED_RUN = """
import json, re, sys, time, torch._dynamo
from fscil_plugins import run
started = time.perf_counter()
run(sys.argv[1], dataset=sys.argv[2], base=900, ways=20, device=sys.argv[3])
seconds = time.perf_counter() - started
peak_kilobytes = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print(json.dumps([seconds, int(peak_kilobytes) / 1e6]))
"""


class Comparison(NamedTuple):
    """One row of the table."""

    work: str
    ours: str
    against: str = ""
    ratio: str = ""


def median_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def python(*arguments: object) -> str:
    """Run Python in a process of its own, and return what it prints."""
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def make_job(arguments: argparse.Namespace, **settings: object) -> Job:
    return prepare(Settings(root=arguments.root, device=arguments.device, **settings), SharedWork())


def make_engine(job: Job) -> Engine:
    return Engine(job.composition, job.branches, job.hardware, seed=0)


def compare_rates(work: str, ours: float, theirs: float, decimals: int) -> Comparison:
    return Comparison(work, f"{ours:.{decimals}f} images/s", f"{theirs:.{decimals}f} images/s", f"{ours / theirs:.2f}x")


def flowers(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time the whole benchmark from a cold and a warm cache, and then a sample of its files on both sides."""
    run = ["-m", "fscil_plugins", "run", "--plugins", "dino,np", "--dataset", "flowers102"]
    run += ["--device", arguments.device, "--root", arguments.root]
    job = make_job(arguments, plugins="dino,np", dataset="flowers102")
    cold = median_seconds(lambda: python(*run))
    warm = median_seconds(lambda: python(*run), repeats=5)
    import_time = median_seconds(lambda: python("-c", "import torch"), repeats=5)
    if arguments.device == "cuda":
        yield accuracy_at_default_precision(run)

    files = sample_files(job, 4000 if arguments.device == "cuda" else 256)
    their_features, their_rate = encode_as_peers_do(job, files)
    for precision in ["auto"] if arguments.device == "cuda" else ["auto", "int8"]:
        engine = make_engine(make_job(arguments, plugins="dino,np", dataset="flowers102", precision=precision))
        features, rate = encode_as_we_do(engine, files)
        cosine = torch.cosine_similarity(features, their_features).min()
        work = f"Encoding {len(files)} JPEG files, {engine.hardware.precision}; least cosine {cosine:.6f}"
        yield compare_rates(work, rate, their_rate, decimals=1)

    passes = passes_without_a_cache(job.splits[0])
    their_time = passes / their_rate
    against = f"{their_time:.0f} s for {passes:,} images, at the rate above"
    yield Comparison("Flowers102, `dino,np`, cold cache", f"{cold:.0f} s", against, f"{their_time / cold:.1f}x")
    against = f"{import_time:.2f} s to import torch"
    yield Comparison("The same, warm cache", f"{warm:.2f} s", against, f"{warm / import_time:.2f} of its time")


def accuracy_at_default_precision(run: list[str]) -> Comparison:
    def last_accuracy(precision: str) -> float:
        return json.loads(python(*run, "--json", "--precision", precision))["summary"]["last"]["mean"]

    default = last_accuracy("auto")
    exact = last_accuracy("fp32")
    work = "Flowers102, `last` at the default precision"
    return Comparison(work, f"{default:.2f}", f"{exact:.2f} in fp32", f"{default - exact:+.2f}")


def sample_files(job: Job, count: int) -> list[Path]:
    rows = job.splits[0].rows
    evenly_spaced = rows[:: len(rows) // count][:count]
    return [job.data.items[row].image for row in evenly_spaced]


def encode_as_peers_do(job: Job, files: list[Path]) -> tuple[torch.Tensor, float]:
    """Return the files' features, and the images per second."""
    device = job.hardware.device
    (branch,) = job.branches
    network = branch.backbone.plugin.build(branch.weights, branch.preprocessing.size).to(device).eval()
    peers.encode(network, files[:WARM_UP_IMAGES], device)
    started = time.perf_counter()
    features = peers.encode(network, files, device)
    return features, len(files) / (time.perf_counter() - started)


def encode_as_we_do(engine: Engine, files: list[Path]) -> tuple[torch.Tensor, float]:
    """Return the files' features, and the images per second."""
    engine.encode([LazyImage(file, "") for file in files[:WARM_UP_IMAGES]], cache=False)  # This loads the graph.
    started = time.perf_counter()
    features = engine.encode([LazyImage(file, "") for file in files], cache=False).by_branch[0].cpu()
    return features, len(files) / (time.perf_counter() - started)


def passes_without_a_cache(split: Split) -> int:
    """Count the images that a loop encodes if it encodes every seen class's test images again in each session."""
    test_labels = np.array(split.labels_of(split.test))
    training = sum(len(rows) for rows in split.train)
    testing = sum(np.count_nonzero(test_labels < seen) for seen in np.cumsum(split.session_sizes))
    return training + testing


def training(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Our side includes decoding, hashing, checkpoints and compiling. The peer starts from arrays in memory."""
    images_per_class, epochs = (500, 20) if arguments.device == "cuda" else (100, 2)
    data = {"dataset": arguments.cifar, "protocol": "cifar100", "base_shots": images_per_class, "draw": "random"}
    job = make_job(arguments, plugins="resnet20,ce,np", set={"ce.epochs": epochs}, **data)
    rows = job.splits[0].train[0]
    images = images_of(job.data, rows)
    labels = job.splits[0].labels_of(rows)
    arrays = [np.asarray(image.load(32)) for image in images]
    # The peer goes first, since fscil's training changes the process's allocator.
    their_time = peers.train(ResNet20().build(None, 32), arrays, labels, epochs, job.hardware.device)
    our_time = median_seconds(lambda: make_engine(job).train(images, labels, job.splits[0].base_classes))
    work = f"ResNet-20 training, {epochs} epochs of {len(rows):,} images"
    yield compare_rates(work, epochs * len(rows) / our_time, epochs * len(rows) / their_time, decimals=0)


def attention(arguments: argparse.Namespace) -> Iterator[Comparison]:
    random = torch.Generator(arguments.device).manual_seed(0)
    weights = initial_weights(DIMENSIONS, random)
    prototypes, queries = torch.randn(1200, DIMENSIONS, generator=random, device=arguments.device).split([200, 1000])
    gap = (attention_logits(weights, prototypes, queries) - peers.attention(weights, prototypes, queries)).abs().max()
    ours = median_seconds(lambda: attention_logits(weights, prototypes, queries), repeats=5)
    theirs = median_seconds(lambda: peers.attention(weights, prototypes, queries))
    work = f"`gat`, 1,000 queries at 200 classes; logits within {gap:.0e}"
    yield Comparison(work, f"{1000 * ours:.0f} ms", f"{1000 * theirs:.0f} ms", f"{theirs / ours:.0f}x")


def clusters(classes: int, images_per_class: int, random: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return synthetic features and their labels, for timing alone."""
    labels = torch.arange(classes).repeat_interleave(images_per_class)
    centres = torch.randn(classes, DIMENSIONS, generator=torch.Generator().manual_seed(0))
    return centres[labels] + 2 * torch.randn(len(labels), DIMENSIONS, generator=random), labels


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
        for head in ("np", "ncm", "ln", "gat", "whitened"):
            small, _ = json.loads(python("-c", TIMED_RUN, head, small_file, arguments.device))
            large, memory = json.loads(python("-c", TIMED_RUN, head, large_file, arguments.device))
            work = f"`{head}`, 1,000 classes and 100,000 images; peak {memory:.1f} GB"
            yield Comparison(work, f"{large:.1f} s", f"{small:.1f} s for a tenth", f"{large / small:.1f} of its time")


def adding(arguments: argparse.Namespace) -> Iterator[Comparison]:
    for head in ("np", "whitened"):
        seconds = seconds_per_added_class(head, arguments.device)
        yield Comparison(f"Adding a five-shot class to 200, `{head}`", f"{1000 * seconds:.0f} ms")


def seconds_per_added_class(head: str, device: str) -> float:
    features, labels = clusters(209, 30, torch.Generator().manual_seed(1))
    model = fscil.fit((features[labels < 200], labels[labels < 200]), head, device=device)
    new_classes = ({str(label): features[labels == label][:5]} for label in range(200, 209))
    return median_seconds(lambda: model.add(next(new_classes)), repeats=9)


MEASUREMENTS = {function.__name__: function for function in (flowers, training, attention, scale, adding)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--root", default=str(default_root()), help="the folder that holds flowers102 and cifar100")
    parser.add_argument("--cifar", default="cifar100", help="a folder copy of CIFAR-100, in place of the official one")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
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
