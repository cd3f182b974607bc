"""Plugins that show which session's network gave a feature: the first one is 100, and session k adds k to it."""

import collections

import torch
from torch import Tensor, nn

from fscil_plugins import Backbone, Method, Observer, Preprocessing, Trainer, Weights, learned
from helpers import Nearest


def _notes():
    """A global of this module would be part of the plugins' fingerprints."""
    return vars(collections).setdefault("notes_of_drifting", collections.defaultdict(list))


def seen(what):
    """Return and forget what the plugins have noted under this name."""
    return _notes().pop(what, [])


def forget_all():
    _notes().clear()


class Plain(Backbone):
    def describe(self):
        return Weights(source="random", dimensions=16, preprocessing=Preprocessing(size=8, resize=8))

    def build(self, weights, size):
        layer = nn.Linear(192, 16)
        layer.weight.data[0] = 0
        layer.bias.data[0] = 100
        return nn.Sequential(nn.Flatten(), layer)


class Drift(Trainer):
    trained: Tensor = learned()

    @property
    def stored_images(self):
        return len(self.trained)

    def train_base(self, training):
        self.trained = training.labels.new_tensor([0])
        training.record_epoch(1, 0.0)

    def train_session(self, training):
        sizes = {name: getattr(training, name) for name in ("session", "known", "classes")}
        data = {"labels": training.labels.tolist(), "names": list(training.class_names)}
        _notes()["train_session"].append(sizes | data | {"trained": self.trained.tolist()})
        bias = training.network[1].bias.data
        bias[0] += training.session
        bias[1:] += 0.1 * torch.randn(15, generator=training.generator, device=training.device)
        self.trained = torch.cat([self.trained, self.trained.new_tensor([training.session])])
        training.record_epoch(1, float(training.session))


class Watcher(Nearest):
    def after_base(self, session):
        _notes()["learn"] += session.features[:, 0].unique().tolist()
        super().after_base(session)

    def on_session(self, session):
        _notes()["learn"] += session.features[:, 0].unique().tolist()
        super().on_session(session)

    def predict(self, queries):
        _notes()["predict"] += queries.features[:, 0].unique().tolist()
        return super().predict(queries)


class DriftingMethod(Drift, Method, Nearest):
    reads = ()

    def predict(self, queries):
        _notes()["method"].append((self.trained.tolist(), len(self.means)))
        return super().predict(queries)


class Diary(Observer):
    def on_epoch(self, epoch):
        _notes()["diary"].append(epoch["stage"])

    def on_session_end(self, figures):
        _notes()["diary"].append(figures["session"])


class HandingOver(Method, Nearest):
    """Each training leaves its own classes' means for the head, which keeps them all, and a centre of its own."""

    newest: Tensor = learned()
    centre: Tensor = learned()

    def train_base(self, training):
        self.train_session(training)
        self.centre = torch.zeros_like(self.newest[0])

    def train_session(self, training):
        features = torch.cat([training.network(batch) for batch in training.images.batches()]).detach()
        self.newest = torch.stack([features[training.labels == label].mean(0) for label in training.labels.unique()])

    def after_base(self, session):
        self.centre = session.features.mean(0)
        self.means = self.newest - self.centre

    def on_session(self, session):
        self.means = torch.cat([self.means, self.newest - self.centre])

    def predict(self, queries):
        return -torch.cdist(queries.features - self.centre, self.means)
