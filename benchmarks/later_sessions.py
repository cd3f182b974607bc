"""Scores variants of a method on CIFAR-100's validation sessions. Only the last session is tested, which saves hours.

Usage: python benchmarks/later_sessions.py FOLDER NETWORK.pth PLUGINS VARIANT...

A variant is a list such as topic.block_lr=0.01,topic.margin=1. docs/methods.md says how to make the network.
"""

import statistics
import sys

import torch

from fscil_plugins._benchmark.job import Job, prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._common.settings import Settings
from fscil_plugins._data.items import images_of
from fscil_plugins._engine.later_training import train_session


def last_session(job: Job) -> dict[str, float]:
    data, split, engine = job.data, job.splits[0], job.engine(0)
    for number, rows in enumerate(split.train):
        images, labels = images_of(data, rows), split.labels_of(rows)
        if number:
            train_session(engine, number, images, labels, split.classes)
        else:
            engine.train(images, labels, split.base_classes)
        engine.learn(engine.encode(images), labels, split.classes)

    labels = torch.tensor(split.labels_of(split.test))
    is_right = 100.0 * (engine.scores(engine.encode(images_of(data, split.test))).argmax(1).cpu() == labels)
    is_base = labels < split.session_sizes[0]
    base, novel = float(is_right[is_base].mean()), float(is_right[~is_base].mean())
    harmonic = statistics.harmonic_mean([base, novel])
    return {"last": float(is_right.mean()), "base": base, "novel": novel, "harmonic": harmonic}


def main() -> None:
    folder, network, plugins, *variants = sys.argv[1:]
    with SharedWork() as shared:
        for variant in variants:
            options = {"checkpoint.file": network} | dict(option.split("=") for option in variant.split(",") if option)
            settings = Settings(plugins=plugins, dataset=folder, protocol="cifar100", validate=True, set=options)
            figures = last_session(prepare(settings, shared))
            print(*(f"{name} {value:5.1f} " for name, value in figures.items()), variant, flush=True)


if __name__ == "__main__":
    main()
