"""The contract between the engine and plugins.

A plugin implements a hook with a method of the same name, marked `@hookimpl`. It may leave out arguments that it
doesn't need. Shapes: N images, D feature dimensions, C classes seen so far.
"""

from collections.abc import Mapping
from typing import Any

import pluggy
from torch import Tensor, nn

from ._records import Queries, Session, Training

__all__ = [
    "add_shots",
    "after_base",
    "aggregate",
    "class_weights",
    "encode",
    "hookimpl",
    "load_state",
    "on_result",
    "on_session",
    "predict",
    "prepare_network",
    "remove_class",
    "save_state",
    "train_base",
]

hookimpl = pluggy.HookimplMarker("fscil")
_hookspec = pluggy.HookspecMarker("fscil")(firstresult=True)


@_hookspec
def prepare_network(network: nn.Module) -> None:
    """Trainers: change the network's structure, or refuse it. Runs whenever the network is built.

    Example: `network.layer4.append(nn.Dropout(0.1))`
    """


@_hookspec
def train_base(training: Training) -> None:
    """Trainers: train `training.network` in place. Runs once, first, unless the result is cached.

    The network and the trainer's learned state are cached, and that state reaches classifiers as `session.exports`.

    Example: `self.head = fit_head_and_network(training.network, training.images, training.labels)`
    """


@_hookspec
def encode(network: nn.Module, images: Tensor) -> Tensor:
    """Backbones and trainers: features `[N, D]` of normalised images `[N, 3, H, W]`. Runs once an image.

    A trainer's implementation replaces its backbone's, for instance to encode several views.

    Example: `return torch.cat([network(images), network(images.flip(3))], 1)`
    """


@_hookspec
def after_base(session: Session) -> None:
    """Classifiers: learn the base classes. Runs once the base session's features exist.

    Example: `self.prototypes = session.class_means()`
    """


@_hookspec
def on_session(session: Session) -> None:
    """Classifiers: learn a later session's classes from its data alone.

    Example: `self.prototypes = torch.cat([self.prototypes, session.class_means()])`
    """


@_hookspec
def predict(queries: Queries) -> Tensor:
    """Classifiers: finite logits `[N, C]`. A row depends on its own image alone, and the state stays as it is.

    Example: `return queries.features @ self.prototypes.T`
    """


@_hookspec
def aggregate(logits: Mapping[str, Tensor]) -> Tensor:
    """Aggregators: scores `[N, C]` from logits by alias, already divided by their temperatures. Runs after `predict`.

    The highest score wins. Saved models take a softmax of the scores, so a logarithmic scale suits them best.

    Example: `return torch.stack(list(logits.values())).amax(0)`
    """


@_hookspec
def class_weights() -> Tensor:
    """Classifiers, optional: one weight vector a class. Results keep their norms after each session.

    Example: `return self.prototypes`
    """


@_hookspec
def add_shots(label: int, features: Tensor) -> str | None:
    """Classifiers, optional: learn more features `[N, D]` of a known class, for a saved model.

    Return None if the state is now as if the class had come with them, or else a sentence that says how it differs.

    Example: `self.sums[label] += features.sum(0)`
    """


@_hookspec
def remove_class(label: int) -> str | None:
    """Classifiers, optional: drop a class from a saved model. Later labels move down by one.

    Return None if the state is now as if the class had never come, or else a sentence that says how it differs.

    Example: `self.sums = torch.cat([self.sums[:label], self.sums[label + 1 :]])`
    """


@_hookspec
def save_state() -> Mapping[str, Tensor]:
    """All learned state as named tensors, for caches and model files. By default, the `learned()` fields.

    Example: `return self.head.state_dict()`
    """


@_hookspec
def load_state(state: Mapping[str, Tensor]) -> None:
    """Restore into a new instance what `save_state` gave. The tensors are on the run's device.

    Example: `self.head.load_state_dict(state)`
    """


@_hookspec
def on_result(result: Mapping[str, Any]) -> None:
    """Observers: see a copy of a finished result, in the format of `result.json`. Runs once a run or grid cell.

    Example: `print(result["summary"]["last"]["mean"], file=sys.stderr)`
    """
