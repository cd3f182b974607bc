"""The measurements of `speed.py` that encode photos."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import peers
from fscil_plugins._benchmark.job import Job
from fscil_plugins._benchmark.split import Split
from fscil_plugins._data.lazy_image import LazyImage
from fscil_plugins._engine.engine import Engine
from fscil_plugins._engine.hardware import cpu_has_native_bf16
from matrix_rate import operations_per_second
from measuring import Comparison, compare_rates, make_engine, make_job, median_seconds, python

WARM_UP_IMAGES = 8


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


def large_transformer(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time DINOv2-B in each precision that the CPU has, beside the timm loop and the CPU's own matrix products."""
    if arguments.device == "cuda":
        return
    settings = {"plugins": "dinov2-b,np", "dataset": "flowers102"}
    job = make_job(arguments, **settings)
    files = sample_files(job, 128)
    their_features, their_rate = encode_as_peers_do(job, files)
    operations = operations_per_image(job)
    for precision in ["fp32", "int8", "bf16"] if cpu_has_native_bf16() else ["fp32", "int8"]:
        engine = make_engine(make_job(arguments, precision=precision, **settings))
        if precision == "fp32":
            engine.encoders[0].compile_for_quick_starts()  # A job of a real size is compiled.
        features, rate = encode_as_we_do(engine, files)
        # Ours centres its crop as `transformers` does, which is one pixel off the loop's in some photos.
        cosine = torch.cosine_similarity(features, their_features).min()
        peak = operations_per_second(precision)
        share = f"{rate * operations / peak:.0%} of {peak / 1e9:.0f} billion operations/s"
        yield compare_rates(f"`dinov2-b`, {precision}; least cosine {cosine:.4f}; {share}", rate, their_rate, 2)


def operations_per_image(job: Job) -> int:
    """Count the multiplications and additions in the network's matrix products."""
    (network,) = make_engine(job).networks
    size = network.branch.preprocessing.size
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # It can't count fused attention.
        network.module(torch.zeros(1, 3, size, size))
    return counter.get_total_flops()


def prediction(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time the whole command that names one photo, with the default model."""
    photos = sample_files(make_job(arguments, plugins="dino,np", dataset="flowers102"), 11)
    device = ["--device", arguments.device]
    with tempfile.TemporaryDirectory() as folder:
        for index, photo in enumerate(photos[1:]):
            class_folder = Path(folder, "photos", f"class {index % 2}")
            class_folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, class_folder)
        model = Path(folder, "model.safetensors")
        python("-m", "fscil_plugins", "fit", Path(folder, "photos"), "--model", model, *device)
        ours = median_seconds(lambda: python("-m", "fscil_plugins", "predict", model, photos[0], *device), repeats=7)
    import_time = median_seconds(lambda: python("-c", "import torch"), repeats=7)
    against = f"{import_time:.2f} s to import torch"
    yield Comparison("`fscil predict` on one photo", f"{ours:.2f} s", against, f"{ours / import_time:.2f} of its time")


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
