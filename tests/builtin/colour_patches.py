"""Classes of plain colour patches, for the tests of what a method learns in its later sessions.

No crop changes a patch, so a few steps of training have a clear effect that augmentation doesn't blur.
"""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from builtin.short_trainings import short_options
from fscil_plugins import fit
from internals import logits

COLOURS = {
    "red": (220, 35, 35),
    "green": (35, 220, 35),
    "blue": (35, 35, 220),
    "black": (35, 35, 35),
    "yellow": (220, 220, 35),
    "cyan": (35, 220, 220),
    "magenta": (220, 35, 220),
}


def patches(names, count, seed=0):
    """Return `count` images per colour, each in a slightly different shade."""
    random = np.random.default_rng(seed)
    classes = {}
    for name in names:
        shades = COLOURS[name] + random.integers(-15, 16, size=(count, 3))
        classes[name] = [Image.new("RGB", (10, 10), tuple(shade)) for shade in shades.tolist()]
    return classes


BASE = patches(["red", "green", "blue", "black"], 8)
FIRST_SESSION = patches(["yellow", "cyan"], 3)
SECOND_SESSION = patches(["magenta"], 3)


def fit_base(method, **options):
    """Fit a model on the base colours. Models that differ only in the options of later sessions share one training."""
    options = {"epochs": 8, "batch_size": 16, "lr": 0.01, "auto_augment": False} | options
    overrides = {f"{method}.{name}": value for name, value in options.items()}
    # With a margin around the crop, augmentation resizes the images and adds no black border.
    overrides |= {"resnet20.size": 8, "resnet20.resize": 10}
    return fit(BASE, f"resnet20,{method}", options=short_options(method, overrides), device="cpu")


def _logits_and_labels(model, classes):
    images = []
    labels = []
    for name, class_images in classes.items():
        images += class_images
        labels += [model.classes.index(name)] * len(class_images)
    return logits(model, images), torch.tensor(labels)


def accuracy_on_new_patches(model, names):
    scores, labels = _logits_and_labels(model, patches(names, 10, seed=1))
    return (scores.argmax(1) == labels).float().mean().item()


def cross_entropy_on(model, classes):
    return F.cross_entropy(*_logits_and_labels(model, classes)).item()
