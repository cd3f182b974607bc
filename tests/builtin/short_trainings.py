"""Short trainings of a ResNet-20 on tiny images of digits."""

import fscil_registry as registry
from fscil_plugins import run
from helpers import digit_images


def digits(labels, start, stop):
    return {str(digit): digit_images(digit, start, stop) for digit in labels}


TRAIN_AND_TEST = (digits(range(6), 0, 40), digits(range(6), 40, 60))


def short_options(trainer, overrides=None):
    quick_options = registry.find(trainer, ["trainer"]).load().quick_options
    trainer_options = {**quick_options, "epochs": 2, "batch_size": 32}
    options = {f"{trainer}.{name}": value for name, value in trainer_options.items()}
    return {"resnet20.size": 12} | options | (overrides or {})


def short_run(trainer, classifiers="", dataset=TRAIN_AND_TEST, options=None, **settings):
    """Run a benchmark of four base classes and two sessions of one."""
    plugins = f"resnet20,{trainer},{classifiers}"
    return run(plugins, dataset=dataset, base=4, ways=1, options=short_options(trainer, options), **settings)
