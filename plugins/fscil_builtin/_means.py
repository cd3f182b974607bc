"""Running class means, which can take more shots and drop a class exactly.

Each function does the work of one hook, and updates the learned fields of the plugin that it is given.
"""

from typing import Protocol

from torch import Tensor

from fscil_plugins import Session

from ._maths import append, without


class KeepsMeans(Protocol):
    """A plugin that declares the three learned fields of running class means.

    Attributes:
        means: each class's mean feature vector, `[C, D]`.
        counts: the number of images behind each mean, `[C]`.
        base_classes: the number of base classes, as a scalar. The base classes come first.
    """

    means: Tensor
    counts: Tensor
    base_classes: Tensor


def learn_base_classes(plugin: KeepsMeans, session: Session) -> None:
    plugin.means = session.class_means()
    plugin.counts = session.class_counts()
    plugin.base_classes = plugin.counts.new_tensor(session.classes)


def learn_novel_classes(plugin: KeepsMeans, session: Session) -> None:
    plugin.means = append(plugin.means, session.class_means())
    plugin.counts = append(plugin.counts, session.class_counts())


def add_shots(plugin: KeepsMeans, label: int, features: Tensor) -> None:
    plugin.counts[label] += len(features)
    plugin.means[label] += (features - plugin.means[label]).sum(0) / plugin.counts[label]


def remove_class(plugin: KeepsMeans, label: int) -> None:
    plugin.means = without(plugin.means, label)
    plugin.counts = without(plugin.counts, label)
    if label < plugin.base_classes:
        plugin.base_classes = plugin.base_classes - 1
