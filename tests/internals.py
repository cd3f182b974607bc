"""The few looks inside the core that tests of other things need. The public interface has no logits or features."""

import torch

from fscil_plugins._benchmark.shared_work import selection_of
from fscil_plugins._data.python_inputs import read_images
from fscil_plugins._plugins.composition import compose


def engine_of(model):
    return model._state.engine


def first_classifier(model):
    """The plugin instance of a model's first classifier."""
    return engine_of(model).classifiers[0].plugin


def encode(model, inputs):
    """A model's `Features` of some images, which pass its backbones again, or of a tensor of features."""
    inputs = inputs if isinstance(inputs, torch.Tensor) else list(read_images(inputs))
    return engine_of(model).encode(inputs, cache=False)


def raw_features(model, images):
    """What a model's first backbone makes of some images."""
    return encode(model, images).by_branch[0]


def logits(model, inputs):
    """The logits of a model's first classifier."""
    return engine_of(model).logits(encode(model, inputs))[0]


def composition_of(settings):
    """The plugins that settings ask for, on images. Options of absent aliases are skipped, as in a grid."""
    selection = selection_of(settings, on_images=True)
    return compose(selection, selection.applicable(settings.set), on_images=True)
