"""The measurements of `speed.py` that encode photos."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from fscil_plugins._benchmark.job import Job
from fscil_plugins._benchmark.split import Split
from fscil_plugins._common.cache import empty_cache
from fscil_plugins._doctor.speed import encode_plainly, encode_with
from fscil_plugins._engine.hardware import cpu_has_native_bf16
from matrix_rate import operations_per_second
from measuring import Comparison, compare_rates, make_engine, make_job, median_seconds, python


def flowers(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time the whole benchmark from a cold and a warm cache, and then a sample of its files on both sides."""
    run = ["-m", "fscil_plugins", "run", "--plugins", "dino,np", "--dataset", "flowers102"]
    run += ["--device", "cpu", "--root", arguments.root]
    job = make_job(arguments, plugins="dino,np", dataset="flowers102")
    cold = median_seconds(lambda: python(*run))
    warm = median_seconds(lambda: python(*run), repeats=5)
    import_time = median_seconds(lambda: python("-c", "import torch"), repeats=5)

    files = sample_files(job, 256)
    their_features, their_rate = encode_plainly(make_engine(job), files)
    for precision in ["auto", "int8"]:
        engine = make_engine(make_job(arguments, plugins="dino,np", dataset="flowers102", precision=precision))
        features, rate = encode_with(engine, files)
        cosine = torch.cosine_similarity(features, their_features).min()
        work = f"Encoding {len(files)} JPEG files, {engine.hardware.precision}; least cosine {cosine:.6f}"
        yield compare_rates(work, rate, their_rate, decimals=1)

    passes = passes_without_a_cache(job.splits[0])
    their_time = passes / their_rate
    against = f"{their_time:.0f} s for {passes:,} images, at the rate above"
    yield Comparison("Flowers102, `dino,np`, cold cache", f"{cold:.0f} s", against, f"{their_time / cold:.1f}x")
    against = f"{import_time:.2f} s to import torch"
    yield Comparison("The same, warm cache", f"{warm:.2f} s", against, f"{warm / import_time:.2f} of its time")


def large_transformer(arguments: argparse.Namespace) -> Iterator[Comparison]:
    """Time DINOv2-B in each precision that the CPU has, beside the timm loop and the CPU's own matrix products."""
    settings = {"plugins": "dinov2-b,np", "dataset": "flowers102"}
    job = make_job(arguments, **settings)
    files = sample_files(job, 128)
    their_features, their_rate = encode_plainly(make_engine(job), files)
    operations = operations_per_image(job)
    for precision in ["fp32", "int8", "bf16"] if cpu_has_native_bf16() else ["fp32", "int8"]:
        engine = make_engine(make_job(arguments, precision=precision, **settings))
        features, rate = encode_with(engine, files)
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
    """Time the whole command that names one photo, with the default model as another machine gets it."""
    photos = sample_files(make_job(arguments, plugins="dino,np", dataset="flowers102"), 11)
    device = ["--device", "cpu"]
    with tempfile.TemporaryDirectory() as folder:
        for index, photo in enumerate(photos[1:]):
            class_folder = Path(folder, "photos", f"class {index % 2}")
            class_folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, class_folder)
        model = Path(folder, "model.safetensors")
        python("-m", "fscil_plugins", "fit", Path(folder, "photos"), "--model", model, *device)
        command = ["-m", "fscil_plugins", "predict", model, photos[0], *device]
        with empty_cache():
            first = median_seconds(lambda: python(*command))
            ours = median_seconds(lambda: python(*command), repeats=7)
    import_time = median_seconds(lambda: python("-c", "import torch"), repeats=7)
    against = f"{import_time:.2f} s to import torch"
    work = f"`fscil predict` on one photo, after a first use of {first:.0f} s"
    yield Comparison(work, f"{ours:.2f} s", against, f"{ours / import_time:.2f} of its time")


def sample_files(job: Job, count: int) -> list[Path]:
    rows = job.splits[0].rows
    evenly_spaced = rows[:: len(rows) // count][:count]
    return [job.data.items[row].image for row in evenly_spaced]


def passes_without_a_cache(split: Split) -> int:
    """Count the images that a loop encodes if it encodes every seen class's test images again in each session."""
    test_labels = np.array(split.labels_of(split.test))
    training = sum(len(rows) for rows in split.train)
    testing = sum(np.count_nonzero(test_labels < seen) for seen in np.cumsum(split.session_sizes))
    return training + testing
