"""Measures cases whose cost could grow much faster than their data, and prints a Markdown table. It needs Linux."""

import os
import resource
import tempfile
from pathlib import Path

import torch
from loguru import logger

import fscil_plugins as fscil
from measuring import median_seconds, python
from speed import write_clusters

RUN = ("-m", "fscil_plugins", "run", "--device", "cpu")


def many_classes(scratch: Path) -> str:
    """This must be the first to start a process, since the peak is that of all children so far."""
    random = torch.Generator().manual_seed(1)
    file = write_clusters(scratch / "classes.safetensors", classes=12_000, train=5, test=2, random=random)
    python(*RUN, "--plugins", "np", "--dataset", file, "--base", 10_000, "--ways", 1000, "--out", scratch / "result")
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    return f"| The peak memory of `np` on 12,000 classes, with its report | {gigabytes:.1f} GB |"


def wide_features() -> str:
    random = torch.Generator().manual_seed(1)
    classes = {str(label): torch.randn(18, 2048, generator=random) + label for label in range(8)}
    seconds = median_seconds(lambda: fscil.fit(classes, "whitened", device="cpu"), repeats=3)
    return f"| Fitting and calibrating `whitened` on 144 vectors of 2,048 dimensions | {seconds:.1f} s |"


def digits() -> str:
    epochs = 5
    result = fscil.run("resnet20,ce,np", dataset="digits", options={"ce.epochs": epochs}, device="cpu")
    seconds = result["runs"][0]["cost"]["seconds"]["train"] / epochs
    return f"| An epoch of `resnet20,ce,np` on the digits | {seconds:.1f} s |"


def main() -> None:
    logger.remove()
    print("| Case | Cost |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FSCIL_CACHE"] = str(Path(scratch, "cache"))
        print(many_classes(Path(scratch)), flush=True)
        print(wide_features(), flush=True)
        print(digits(), flush=True)


if __name__ == "__main__":
    main()
