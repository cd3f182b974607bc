"""What the benchmarks of speed share: timing, jobs, and the rows of their table."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from fscil_plugins._benchmark.job import Job, prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._common.settings import Settings
from fscil_plugins._engine.engine import Engine

DIMENSIONS = 384  # Of DINOv2's features, which the synthetic ones stand for.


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
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def python(*arguments: object) -> str:
    """Run Python in a process of its own, and return what it prints."""
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def clusters(classes: int, images_per_class: int, random: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return synthetic features and their labels, for timing alone."""
    labels = torch.arange(classes).repeat_interleave(images_per_class)
    centres = torch.randn(classes, DIMENSIONS, generator=torch.Generator().manual_seed(0))
    return centres[labels] + 2 * torch.randn(len(labels), DIMENSIONS, generator=random), labels


def make_job(arguments: argparse.Namespace, **settings: object) -> Job:
    return prepare(Settings(root=arguments.root, device="cpu", **settings), SharedWork())


def make_engine(job: Job) -> Engine:
    return Engine(job.composition, job.branches, job.hardware, seed=0)


def compare_rates(work: str, ours: float, theirs: float, decimals: int) -> Comparison:
    return Comparison(work, f"{ours:.{decimals}f} images/s", f"{theirs:.{decimals}f} images/s", f"{ours / theirs:.2f}x")
