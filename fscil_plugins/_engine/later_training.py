"""Takes an engine's networks through a later session, where their trainers have `train_session`.

The engine gets new networks and encoders, so another engine that shared the old ones stays as it was.
"""

import copy
from collections.abc import Mapping, Sequence

import attrs
import torch

from .._data.lazy_image import LazyImage
from .engine import Engine
from .features import Features
from .networks.trained_file import TrainingResult
from .networks.training_session import ShowEpoch, TrainingSession, show_to_nobody

# What one session's trainings left, by the index of their branch.
Results = Mapping[int, TrainingResult]


def changing_branches(engine: Engine) -> list[int]:
    """Return the indices of the branches whose networks change in later sessions."""
    return [index for index, branch in enumerate(engine.branches) if branch.trains_in_sessions]


def train_session(
    engine: Engine,
    number: int,
    images: Sequence[LazyImage],
    labels: Sequence[int],
    class_names: Sequence[str],
    show_epoch: ShowEpoch = show_to_nobody,
    *,
    cache: bool = True,
) -> Results:
    """Train on the later session of this number. The names of classes that are still to come reach no trainer."""
    session = TrainingSession(images, labels, class_names[: max(labels) + 1], engine.total_classes, show_epoch, number)
    results = {
        index: engine.networks[index].train_later(session, engine.seed, cache=cache)
        for index in changing_branches(engine)
    }
    take_results(engine, results)
    return results


def take_results(engine: Engine, results: Results) -> None:
    """Give an engine the networks that a session has left. A method takes over the fields that this changed."""
    before = engine.networks
    engine.encoders = [
        encoder.for_network(encoder.network.with_result(results[index])) if index in results else encoder
        for index, encoder in enumerate(engine.encoders)
    ]
    for classifier in engine.classifiers:
        index = engine.composition.backbone_trained_by(classifier)
        if index is not None and index in results:
            state = dict(classifier.call("save_state"))
            old, new = before[index].exports(), engine.networks[index].exports()
            for name in old.keys() - new.keys():
                state.pop(name, None)
            state |= {name: new[name] for name in new if name not in old or not torch.equal(old[name], new[name])}
            classifier.call("load_state", state=state)


def encoded_again(engine: Engine, features: Features, *, cache: bool = True) -> Features:
    """Return the features of the same images from the engine's present networks. Those of the others are kept."""
    changing = changing_branches(engine)
    if not changing:
        return features
    part = copy.copy(engine)
    part.encoders = [engine.encoders[index] for index in changing]
    new = dict(zip(changing, part.encode(features.images, cache=cache).by_branch, strict=True))
    return attrs.evolve(features, by_branch=[new.get(index, old) for index, old in enumerate(features.by_branch)])
