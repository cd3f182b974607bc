"""Changes to a model's classes. Each either succeeds whole or leaves the model as it was."""

import contextlib
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from loguru import logger
from torch import Tensor

import fscil_registry as registry

from .._data.folder import clean_name
from .._data.table import Data, pictures_of
from .._engine import Encoded, Engine, Inputs
from .._errors import FscilError, listing
from .review import Review, review
from .state import State


def inputs_of(data: Data) -> Inputs:
    return pictures_of(data.items) if data.features is None else data.features


def encode(state: State, inputs: Inputs, *, cache: bool = True) -> Encoded:
    if isinstance(inputs, Tensor) == bool(state.engine.extractors):
        raise FscilError(
            f"This model was fitted on {'images' if state.engine.extractors else 'features'}. Give it those."
        )
    if isinstance(inputs, Tensor) and inputs.shape[1] != state.centroids.shape[1]:
        raise FscilError(f"This model takes features of {state.centroids.shape[1]} dimensions, not {inputs.shape[1]}.")
    return state.engine.encode(inputs, cache=cache)


def unit_features(engine: Engine, items: Encoded) -> Tensor:
    return F.normalize(engine.features(items), dim=1)


def rows_by_class(data: Data) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {name: [] for name in data.classes}
    for row, item in enumerate(data.items):
        rows[data.classes[item.label]].append(row)
    if empty := [name for name, own in rows.items() if not own]:
        raise FscilError(f"These classes have no readable images: {listing(empty)}.")
    return rows


def label_of(classes: list[str], name: str) -> int:
    if clean_name(name) not in classes:
        raise FscilError(f"The model has no class '{name}'. {registry.suggest(name, classes)}")
    return classes.index(clean_name(name))


@contextlib.contextmanager
def _all_or_nothing(state: State) -> Iterator[None]:
    engine = state.engine
    tensors = {name: tensor.clone() for name, tensor in engine.save_classifiers().items()}
    progress, centroids = (engine.classes, engine.sessions), state.centroids.clone()
    names, counts = list(state.classes), list(state.counts)
    try:
        yield
    except BaseException:
        engine.load_classifiers(tensors, *progress)
        state.classes, state.counts, state.centroids = names, counts, centroids
        raise


def _edit(engine: Engine, hook: str, action: str, label: int, items: Encoded | None = None) -> None:
    if unable := [member.alias for member, _ in engine.classifiers if not member.implements(hook)]:
        raise FscilError(f"{listing(unable)} can't {action}. Fit the model again, or with another classifier.")
    for member, part in engine.classifiers:
        features = {} if items is None else {"features": engine.features(items, part)}
        if caveat := member.call(hook, label=label, **features):
            logger.warning("'{}' can't {} exactly. {}", member.alias, action, caveat)


def add(state: State, data: Data, *, extend: bool) -> list[Review]:
    engine, rows = state.engine, rows_by_class(data)
    known, new = [name for name in rows if name in state.classes], [name for name in rows if name not in state.classes]
    if known and not extend:
        raise FscilError(
            f"The model knows {listing(known)} already. Add the images to them with --extend, or use other names."
        )
    items = encode(state, inputs_of(data))
    units, counts = unit_features(engine, items), state.centroids.new_tensor(state.counts)
    photos = [picture.name for picture in items.pictures] or [f"row {item.name}" for item in data.items]
    reviews = [
        review(name, [photos[row] for row in own], units[own], state.classes, state.centroids, counts)
        for name, own in rows.items()
    ]
    with _all_or_nothing(state):
        for name in known:
            label = state.classes.index(name)
            _edit(engine, "add_shots", "add shots to a class", label, items.select(rows[name]))
            state.counts[label] += len(rows[name])
            state.centroids[label] += (units[rows[name]] - state.centroids[label]).sum(0) / state.counts[label]
        if new:
            labels = [label for label, name in enumerate(new, len(state.classes)) for _ in rows[name]]
            engine.learn(items.select([row for name in new for row in rows[name]]), labels)
            state.classes += new
            state.counts += [len(rows[name]) for name in new]
            state.centroids = torch.cat([state.centroids, torch.stack([units[rows[name]].mean(0) for name in new])])
    return reviews


def rename(state: State, old: str, new: str) -> None:
    label, new = label_of(state.classes, old), clean_name(new)
    if not new.strip() or new in state.classes:
        raise FscilError(f"A class needs a name of its own, and '{new}' is {'taken' if new.strip() else 'empty'}.")
    state.classes[label] = new


def remove(state: State, name: str) -> None:
    label = label_of(state.classes, name)
    if len(state.classes) <= 2:
        raise FscilError("A model needs at least two classes. Add another before you remove this one.")
    with _all_or_nothing(state):
        _edit(state.engine, "remove_class", "remove a class", label)
    state.engine.classes -= 1
    state.base_classes -= label < state.base_classes
    state.centroids = torch.cat([state.centroids[:label], state.centroids[label + 1 :]])
    del state.classes[label], state.counts[label]
