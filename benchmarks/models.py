"""What saved models cost as they grow, with the default head on synthetic features. `speed.py` runs these."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import fscil_plugins as fscil
from measuring import Comparison, clusters, median_seconds, python

PHOTOS_PER_CLASS = 20
SHOTS = 5
CLASSES_ADDED = 7

# Fits and saves in a process of its own, or loads and predicts. It prints its seconds, and its peak memory in GB.
TIMED_MODEL = """
import json, re, sys, time, torch, fscil_plugins as fscil
features, labels = torch.load(sys.argv[1])
started = time.perf_counter()
if sys.argv[3] == "fit":
    fscil.fit((features, labels), device="cpu").save(sys.argv[2])
else:
    fscil.load(sys.argv[2], device="cpu").predict(features)
seconds = time.perf_counter() - started
print(json.dumps([seconds, int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1e6]))
"""


def adding(arguments: argparse.Namespace) -> Iterator[Comparison]:
    fit, add, forget = seconds_to_fit_add_and_forget(200)
    work = "Adding a five-photo class to {} classes of 20, and saving"
    yield Comparison(work.format(200), f"{add:.2f} s", f"{fit:.2f} s to fit", f"{add / fit:.2f} of its time")
    yield Comparison("Forgetting a photo of one of them, and saving", f"{forget:.2f} s")
    large_fit, large_add, large_forget = seconds_to_fit_add_and_forget(2000)
    against = f"{large_fit:.1f} s to fit, {large_forget:.1f} s to forget"
    yield Comparison(work.format(2000), f"{large_add:.2f} s", against, f"{large_add / add:.1f} times that at 200")


def seconds_to_fit_add_and_forget(classes: int) -> tuple[float, float, float]:
    features, labels = clusters(classes + CLASSES_ADDED, PHOTOS_PER_CLASS, torch.Generator().manual_seed(1))
    base = features[labels < classes], labels[labels < classes]
    model = fscil.fit(base, device="cpu")
    fit = median_seconds(lambda: fscil.fit(base, device="cpu"), repeats=3)
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, "model"))

        def add(label: int) -> float:
            return median_seconds(lambda: (model.add({label: features[labels == label][:SHOTS]}), model.save(file)))

        adds = [add(label) for label in range(classes, classes + CLASSES_ADDED)]
        return fit, statistics.median(adds), median_seconds(lambda: (model.forget(features[:1]), model.save(file)))


def large_models(arguments: argparse.Namespace) -> Iterator[Comparison]:
    for classes, photos in ((50, 20), (500, 20), (5000, 20), (10, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            data, query, model = (Path(folder, name) for name in ("data", "query", "model"))
            torch.save(clusters(classes, photos, torch.Generator().manual_seed(1)), data)
            torch.save(clusters(1, 1, torch.Generator().manual_seed(2)), query)
            fit, fit_memory = json.loads(python("-c", TIMED_MODEL, data, model, "fit"))
            predict, predict_memory = json.loads(python("-c", TIMED_MODEL, query, model, "predict"))
            work = f"{classes} classes of {photos}; the file has {model.stat().st_size / 1e6:.0f} MB"
        predicting = f"{predict:.2f} s and {predict_memory:.2f} GB to load and predict"
        yield Comparison(work, f"{fit:.1f} s and {fit_memory:.2f} GB to fit and save", predicting)
