"""The plugins of the stored files beside this one. Those know this file by its content, so never edit it."""

from collections.abc import Callable

import torch
from torch import nn

from fscil_plugins import Backbone, Classifier, Preprocessing, Weights, learned, option


class Projected(Backbone):
    """A random projection of the pixels."""

    def describe(self):
        return Weights(source="random", dimensions=12, preprocessing=Preprocessing(size=8, resize=8))

    def build(self, weights, size):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, 12))


class Scaled(Classifier):
    """The nearest class mean, with options that format 1 stored as Python prints them."""

    factors: dict = option(None, "The factor of the logits, under the key 'all'.")
    distance: Callable = torch.cdist

    means: torch.Tensor = learned()

    def after_base(self, session):
        self.means = session.class_means()

    def on_session(self, session):
        self.means = torch.cat([self.means, session.class_means()])

    def predict(self, queries):
        return -self.factors["all"] * torch.cdist(queries.features, self.means)
