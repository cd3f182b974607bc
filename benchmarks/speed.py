"""Measure both sides of each speed ratio in one run, and print a Markdown table. Give it an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from loguru import logger
from safetensors.torch import save_file

import fscil_plugins as fscil
import peers
from fscil_builtin._attention import attention_logits, initial_weights
from fscil_builtin.backbones.resnet20 import ResNet20
from fscil_plugins._data.source import default_root
from fscil_plugins._engine import Engine
from fscil_plugins._images.picture import Picture
from fscil_plugins._job import Job, Preparer
from fscil_plugins._settings import Settings

Rows = Iterator[tuple[str, str, str, str]]
FSCIL = [sys.executable, "-m", "fscil_plugins"]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def job_of(arguments: argparse.Namespace, **settings: object) -> tuple[Job, Engine]:
    job = Preparer().prepare(Settings(**{"root": arguments.root, "device": arguments.device, **settings}))
    return job, Engine(job.composition, job.setups, job.hardware, 0)


def flowers(arguments: argparse.Namespace) -> Rows:
    """The whole benchmark from a cold and a warm cache, then a sample of its files on both sides."""
    run = [*FSCIL, "run", "--plugins", "dino,np", "--dataset", "flowers102", "--device", arguments.device]
    run += ["--root", arguments.root]
    job, engine = job_of(arguments, plugins="dino,np", dataset="flowers102")
    cold, warm = seconds(lambda: command(*run)), seconds(lambda: command(*run), 5)
    if arguments.device == "cuda":
        results = (json.loads(command(*run, "--json", "--precision", name)) for name in ("auto", "fp32"))
        fast, exact = (result["summary"]["last"]["mean"] for result in results)
        yield (
            "Flowers102, `last` at the default precision",
            f"{fast:.2f}",
            f"{exact:.2f} in fp32",
            f"{fast - exact:+.2f}",
        )
    bare = seconds(lambda: command(sys.executable, "-c", "import torch"), 5)

    plan, device, count = job.plans[0], job.hardware.device, 4000 if arguments.device == "cuda" else 256
    files = [job.source.data.items[row].image for row in list(plan.labels)[:: len(plan.labels) // count][:count]]
    network = job.composition.parts[0].backbone.plugin.build(job.setups[0].weights, 224).to(device).eval()
    peers.encode(network, files[:8], device)
    expected: list[torch.Tensor] = []
    theirs = count / seconds(lambda: expected.append(peers.encode(network, files, device)))
    for precision in ["auto"] if arguments.device == "cuda" else ["auto", "int8"]:
        _, engine = job_of(arguments, plugins="dino,np", dataset="flowers102", precision=precision)
        engine.encode([Picture(file, "") for file in files[:8]], cache=False)  # Loads the graph.
        started = time.perf_counter()
        found = engine.encode([Picture(file, "") for file in files], cache=False).parts[0].cpu()
        ours, cosine = count / (time.perf_counter() - started), torch.cosine_similarity(found, expected[0]).min()
        work = f"Encoding {count} JPEG files, {engine.hardware.precision}; least cosine {cosine:.6f}"
        yield work, f"{ours:.1f} images/s", f"{theirs:.1f} images/s", f"{ours / theirs:.2f}x"

    labels = np.array(plan.labels_of(plan.test))
    passes = sum(map(len, plan.train)) + sum(int((labels < seen).sum()) for seen in np.cumsum(plan.sizes))
    loop = f"{passes / theirs:.0f} s for {passes:,} images, at the rate above"
    yield "Flowers102, `dino,np`, cold cache", f"{cold:.0f} s", loop, f"{passes / theirs / cold:.1f}x"
    yield "The same, warm cache", f"{warm:.2f} s", f"{bare:.2f} s to import torch", f"{warm / bare:.2f} of its time"


def training(arguments: argparse.Namespace) -> Rows:
    """Our side includes decoding, hashing, checkpoints and compiling. The peer starts from arrays in memory."""
    each, epochs = (500, 20) if arguments.device == "cuda" else (100, 2)
    settings = {"dataset": arguments.cifar, "protocol": "cifar100", "base_shots": each, "draw": "random"}
    job, engine = job_of(arguments, plugins="resnet20,ce,np", set={"ce.epochs": epochs}, **settings)
    rows = job.plans[0].train[0]
    pictures, labels = job.source.inputs(rows), job.plans[0].labels_of(rows)
    arrays, network = [np.asarray(picture.load(32)) for picture in pictures], ResNet20().build(None, 32)
    # The peer goes first, since fscil's training changes the process's allocator.
    theirs = epochs * len(rows) / peers.train(network, arrays, labels, epochs, job.hardware.device)
    ours = epochs * len(rows) / seconds(lambda: engine.train(pictures, labels))
    work = f"ResNet-20 training, {epochs} epochs of {len(rows):,} images"
    yield work, f"{ours:.0f} images/s", f"{theirs:.0f} images/s", f"{ours / theirs:.2f}x"


def attention(arguments: argparse.Namespace) -> Rows:
    random = torch.Generator(arguments.device).manual_seed(0)
    weights = initial_weights(384, random)
    prototypes, queries = torch.randn(1200, 384, generator=random, device=arguments.device).split([200, 1000])
    gap = (attention_logits(weights, prototypes, queries) - peers.attention(weights, prototypes, queries)).abs().max()
    ours = seconds(lambda: attention_logits(weights, prototypes, queries), 5)
    theirs = seconds(lambda: peers.attention(weights, prototypes, queries))
    work = f"`gat`, 1,000 queries at 200 classes; logits within {gap:.0e}"
    yield work, f"{1000 * ours:.0f} ms", f"{1000 * theirs:.0f} ms", f"{theirs / ours:.0f}x"


def clusters(classes: int, each: int, random: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Synthetic features of DINOv2's width, for timing alone."""
    labels = torch.arange(classes).repeat_interleave(each)
    centres = torch.randn(classes, 384, generator=torch.Generator().manual_seed(0))
    return centres[labels] + 2 * torch.randn(len(labels), 384, generator=random), labels


SCALE = """
import json, resource, sys, time, fscil_plugins, torch._dynamo
run, started = fscil_plugins.run, time.perf_counter()
run(sys.argv[1], dataset=sys.argv[2], base=900, ways=20, device=sys.argv[3])
print(json.dumps([time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]))
"""


def scale(arguments: argparse.Namespace) -> Rows:
    """Each run has a process of its own, for its peak memory. Imports aren't timed."""
    random = torch.Generator().manual_seed(1)
    with tempfile.TemporaryDirectory() as folder:
        for each in (10, 100):
            splits = {"train": clusters(1000, each * 9 // 10, random), "test": clusters(1000, each // 10, random)}
            tensors = {f"{split}.features": pair[0] for split, pair in splits.items()}
            save_file(tensors | {f"{split}.labels": pair[1] for split, pair in splits.items()}, f"{folder}/{each}")
        for head in ("np", "ncm", "ln", "gat", "whitened"):
            runs = (command(sys.executable, "-c", SCALE, head, f"{folder}/{n}", arguments.device) for n in (10, 100))
            (small, _), (large, memory) = map(json.loads, runs)
            work = f"`{head}`, 1,000 classes and 100,000 images; peak {memory:.1f} GB"
            yield work, f"{large:.1f} s", f"{small:.1f} s for a tenth", f"{large / small:.1f} of its time"


def adding(arguments: argparse.Namespace) -> Rows:
    features, labels = clusters(209, 30, torch.Generator().manual_seed(1))
    for head in ("np", "whitened"):
        model = fscil.fit((features[labels < 200], labels[labels < 200]), head, device=arguments.device)
        new = iter({str(label): features[labels == label][:5]} for label in range(200, 209))
        took = seconds(lambda model=model, new=new: model.add(next(new)), 9)
        yield f"Adding a five-shot class to 200, `{head}`", f"{1000 * took:.0f} ms", "", ""


MEASUREMENTS = {function.__name__: function for function in (flowers, training, attention, scale, adding)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--root", help="where `fscil data download` has put flowers102 and cifar100")
    parser.add_argument("--cifar", default="cifar100", help="a folder copy of CIFAR-100, in place of the official one")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--cache", help="an empty folder in which to keep what is encoded")
    chosen = parser.parse_args()
    chosen.root = chosen.root or str(default_root())
    logger.remove()
    print("| Work | fscil | Against | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FSCIL_CACHE"] = chosen.cache or scratch
        for name in chosen.only or MEASUREMENTS:
            for row in MEASUREMENTS[name](chosen):
                print(f"| {' | '.join(row)} |", flush=True)
