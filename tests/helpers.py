"""What many tests share."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_digits, load_sample_image
from torch import nn

from fscil_plugins import Backbone, Classifier, Preprocessing, Weights, learned, option

REPOSITORY = Path(__file__).parent.parent
FSCIL = [sys.executable, "-m", "fscil_plugins"]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
DIGITS = load_digits()
PHOTO = Image.fromarray(load_sample_image("china.jpg"))
THUMBNAIL = PHOTO.resize((96, 64))

# Real weights on small images, for tests that aren't about accuracy.
SMALL = ["--set", "resnet18.size=32"]


class Ran(NamedTuple):
    """How a command ended."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        """A user's mistake: status 2, and one message with these phrases and no traceback."""
        assert self.code == 2, self
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert phrase in self.err
        return True


def own_process(*arguments, command=FSCIL, **keywords):
    """Run fscil in a process of its own."""
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **keywords)
    return Ran(done.returncode, done.stdout, done.stderr)


def build_wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, REPOSITORY], check=True)
    return next(folder.glob("*.whl"))


def kill_when(condition, *arguments):
    """Start fscil, and kill it as soon as the condition holds."""
    with subprocess.Popen([*FSCIL, *map(str, arguments)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        while not condition():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.kill()


def digit_images(digit, start, stop):
    return [
        Image.fromarray((image * 15).astype(np.uint8)) for image in DIGITS.images[DIGITS.target == digit][start:stop]
    ]


def write_digits(folder, names, start, stop):
    """A class folder for each `{name: digit}`, with some of that digit's images."""
    for name, digit in names.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(digit_images(digit, start, stop), start):
            image.save(folder / name / f"{index:03}.png")
    return folder


def digit_features(digits=range(10), start=0, stop=30):
    return {str(d): torch.tensor(DIGITS.data[DIGITS.target == d][start:stop], dtype=torch.float32) for d in digits}


def write_features(path, names=None, **changed):
    """The digits' pixels as a features file, with 30 training and 20 test images per class."""
    tensors = {}
    for split, start, stop in (("train", 0, 30), ("test", 30, 50)):
        tensors[f"{split}.features"] = torch.cat(list(digit_features(start=start, stop=stop).values()))
        tensors[f"{split}.labels"] = torch.arange(10).repeat_interleave(stop - start)
    for keyword, change in changed.items():  # A keyword such as train_labels has a function for that tensor.
        name = keyword.replace("_", ".")
        tensors[name] = change(tensors[name])
    save_file(tensors, path, {"classes": json.dumps(names)} if names else None)
    return path


def runs_of(result):
    """A result's runs without their cost and their training curves, which say how the figures came about."""
    return [{key: value for key, value in run.items() if key not in ("cost", "training")} for run in result["runs"]]


def read_csv(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def probabilities(model, queries):
    """For each query, the probability of every class by name."""
    return [dict(prediction.top) for prediction in model.predict(queries, top=len(model.classes))]


def copy_of(folder, target):
    return Path(shutil.copytree(folder, target, copy_function=shutil.copyfile))


class Pixels(Backbone):
    """The image itself."""

    def describe(self):
        return Weights(source="pixels", dimensions=192, preprocessing=Preprocessing(size=8, resize=8))

    def build(self, weights, size):
        return nn.Flatten()


class Pretrained(Backbone):
    """One layer, whose weights are in a file."""

    file: str = option("", "The weights.")

    def describe(self):
        return Weights(source="file", file=self.file, dimensions=12, preprocessing=Preprocessing(size=8, resize=8))

    def build(self, weights, size):
        layer = nn.Linear(192, 12)
        layer.load_state_dict(load_file(weights.file))
        return nn.Sequential(nn.Flatten(), layer, nn.ReLU())


class Nearest(Classifier):
    """The nearest class mean, for tests to vary."""

    fail: bool = option(False, "Raise in the first later session.")

    means: torch.Tensor = learned()

    def after_base(self, session):
        self.means = session.class_means()

    def on_session(self, session):
        self.means = torch.cat([self.means, session.class_means()])
        if self.fail:
            raise RuntimeError("asked to fail")

    def predict(self, queries):
        return -(queries.features[:, None] - self.means).square().sum(2)
