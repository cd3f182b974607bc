"""The edits of a model. Each makes a new table, and returns the state that follows from it."""

import copy
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from loguru import logger

from ..._common.errors import FscilError, listing
from ..._data.items import Data
from ..._data.names import normal_name, warn_of_similar_names
from ..._engine.later_training import encoded_again
from ..._engine.names import NameFeatures
from ..._plugins.kinds import Method, exports_needed_by
from ..files.probe import Probes
from ..fitting import without_images
from ..given_photos import Given, find_rows
from ..learning import LEAST_CLASSES, learn_table, learns_at_once, reads_names
from ..state import ModelState
from ..table import Table
from .in_place import InPlace
from .later_sessions import check_only_gains, obstacle_to_replaying, trained_on_new_classes
from .review import Review, review_classes


def new_photos(state: ModelState, data: Data, *, extend: bool, cache: bool = True) -> tuple[Table | None, list[Review]]:
    """Encode and review those photos of `data` that the model hasn't learned, if there are any."""
    state.probes.check_for_editing()
    given = Given.of(data)
    known_names = set(state.table.classes)
    if (known := [name for name in given.table.classes if name in known_names]) and not extend:
        raise FscilError(
            f"The model knows {listing(known)} already. Add the images to them with --extend, or use other names."
        )
    state.check_inputs(given.inputs)
    rows = _rows_not_learned(state.table, given)
    if not len(rows):
        return None, []
    given = given.select(rows)
    check_only_gains(state, state.table.joined(given.table))
    state.engine.names = state.engine.names.joined(NameFeatures.of(data))
    new = given.encoded(state.engine, cache=cache)
    warn_of_similar_names([name for name in new.classes if name not in known_names], state.table.all_classes)
    return new, review_classes(state, given, new)


def _rows_not_learned(table: Table, given: Given) -> np.ndarray:
    learned_rows, names = table.rows_of(given.table.marks), given.names
    labels = {row: table.photo(learned_rows[row]).label for row in np.flatnonzero(learned_rows >= 0).tolist()}
    moved = [f"{names[row]} ('{label}')" for row, label in labels.items() if label != given.table.photo(row).label]
    if moved:
        raise FscilError(
            f"The model has learned these photos under another label: {listing(moved)}. Leave them out, or move them "
            "with `fscil photos MODEL relabel`."
        )
    if labels:
        logger.info("The model has learned these photos already: {}.", listing(names[row] for row in labels))
    return np.flatnonzero(learned_rows < 0)


def add(state: ModelState, new: Table) -> ModelState:
    """Learn the new classes as one session, and add the other photos to the known classes of their names."""
    assert new.features
    trained = trained_on_new_classes(state, new, new.features.images)
    if trained is not state:
        state, new = trained, attrs.evolve(new, features=encoded_again(trained.engine, new.features, cache=False))

    # The classifiers would arrive at their present state again, and go on from there.
    goes_on = not learns_at_once(state.engine) and set(new.classes).isdisjoint(state.table.classes)
    return _derived(state, state.table.joined(new), lambda model: model.add(new.in_order_of_names()), goes_on=goes_on)


def add_name(state: ModelState, name: str) -> ModelState:
    name = _checked_name(name)
    if name in state.table.all_classes:
        raise FscilError(f"The model knows '{name}' already.")
    state.engine.composition.check_learns_names_alone()
    warn_of_similar_names([name], state.table.all_classes)
    return _derived(state, state.table.with_named([name]))


def rename(state: ModelState, old: str, new: str) -> ModelState:
    label, new = state.table.label_of(old), _checked_name(new)
    classes = state.table.all_classes
    if new in classes:
        raise FscilError(f"A class needs a name of its own, and '{new}' is taken. To join the two, merge them.")
    warn_of_similar_names([new], classes[:label] + classes[label + 1 :])
    table = state.table.renamed(label, new)
    if state.engine.composition.readers_of_names:  # They can only get the new name's features by learning again.
        return _derived(state, table)
    return _derived(state, table, lambda model: model.rename(label, new), goes_on=not reads_names(state.engine))


def remove(state: ModelState, name: str) -> ModelState:
    label = state.table.label_of(name)
    return _derived(state, state.table.without_class(label), lambda model: model.remove(label))


def forget(state: ModelState, photos: Any) -> ModelState:
    _check_relearning(state)
    return _naming_lost_classes(state, _derived(state, state.table.without(find_rows(state.table, photos))))


def relabel(state: ModelState, photos: Any, name: str) -> ModelState:
    _check_relearning(state)
    name = _checked_name(name)
    if name not in state.table.all_classes:
        warn_of_similar_names([name], state.table.all_classes)
    return _naming_lost_classes(state, _derived(state, state.table.relabelled(find_rows(state.table, photos), name)))


def _naming_lost_classes(before: ModelState, after: ModelState) -> ModelState:
    if lost := sorted(set(before.table.classes) - set(after.table.classes)):
        logger.warning("These classes have no photo left, and are gone: {}.", listing(lost))
    return after


def merge(state: ModelState, name: str, into: str) -> ModelState:
    table = state.table
    label, target = table.label_of(name), table.label_of(into)
    if label == target:
        raise FscilError(f"'{name}' can't be merged into itself. Name another class.")
    if table.all_classes[label] in table.named:
        return _derived(state, table.without_class(label))
    return _derived(state, table.relabelled(np.flatnonzero(table.labels == label), table.all_classes[target]))


def sync(state: ModelState, given: Given) -> ModelState:
    """Make the table that of these photos. It has their images, so it serves every classifier."""
    state.check_inputs(given.inputs)
    probes = state.probes
    check_only_gains(state, state.table.replaced_by(given.table))
    if obstacle := obstacle_to_replaying(state.engine):
        if probes.changes:
            raise FscilError(f"{probes.changes[0].message} {obstacle}")
        new_rows = np.flatnonzero(state.table.rows_of(given.table.marks) < 0)
        return add(state, given.select(new_rows).encoded(state.engine)) if len(new_rows) else state
    state = trained_on_new_classes(state, given.table, given.inputs)
    encoded = given.encoded(state.engine, None if probes.has_changed_backbone else state.table)
    table = state.table.replaced_by(encoded)
    _check_classes(table)
    if obstacle := _lost_training(state, table):
        raise FscilError(obstacle)
    engine = copy.copy(state.engine)
    engine.names = NameFeatures.of(given.data)  # The names are read again too, so nothing that came of them holds.
    is_outdated = probes.changes or engine.composition.readers_of_names
    learned = learn_table(engine, table, None if is_outdated else state.learned)
    probes = Probes.of(state.engine) if probes.has_changed_backbone else Probes(state.probes.features)
    return attrs.evolve(state, table=without_images(table), learned=learned, probes=probes)


def _checked_name(name: str) -> str:
    name = str(name)
    if not name.strip():
        raise FscilError(f"A class needs a name of its own, and '{name}' is empty.")
    return normal_name(name)


def _check_classes(table: Table) -> None:
    if len(table.classes) < LEAST_CLASSES:
        raise FscilError("A model needs at least two classes. Add another first.")


def _derived(
    state: ModelState, table: Table, in_place: Callable[[InPlace], None] | None = None, *, goes_on: bool = False
) -> ModelState:
    """Return the state for a new table.

    `in_place` makes the same edit through the classifiers' hooks, for those that can't learn the table again. `goes_on`
    says that this gives the same state as learning it again would. No hook may follow the classes without photos.
    """
    state.probes.check_for_editing()
    _check_classes(table)
    check_only_gains(state, table)
    obstacle = _obstacle_to_relearning(state, table)
    if in_place and (obstacle or goes_on) and not state.table.named:
        model = InPlace(state)
        in_place(model)
        if obstacle:
            return attrs.evolve(state, table=table, learned=model.learned(table))
        return attrs.evolve(state, table=table, learned=learn_table(model.engine, table, state.learned, is_taught=True))
    if obstacle:
        raise FscilError(obstacle)
    return attrs.evolve(state, table=table, learned=learn_table(state.engine, table, state.learned))


def _check_relearning(state: ModelState) -> None:
    if obstacle := _obstacle_to_relearning(state, state.table):
        raise FscilError(obstacle)


def _obstacle_to_relearning(state: ModelState, table: Table) -> str | None:
    remedy = "Give it all the photos that it should have, with `fscil sync`."
    if table.features is None:
        return f"This model is from an earlier fscil, and lacks its photos' features. {remedy}"
    for classifier in state.engine.classifiers:
        if "images" in classifier.plugin.needs:
            return f"'{classifier.alias}' learns from images, and a model keeps only their features. {remedy}"
    return obstacle_to_replaying(state.engine) or _lost_training(state, table)


def _lost_training(state: ModelState, table: Table) -> str | None:
    """What a trainer leaves for a classifier may have a row for each base class, so all of those must stay."""
    if table.base_classes >= state.trained_classes:
        return None
    for classifier in state.engine.classifiers:
        if isinstance(classifier.plugin, Method) or exports_needed_by(classifier.plugin):
            return (
                f"'{classifier.alias}' builds on a training with a class that the model would lack. Train it again, "
                "with `fscil sync --plugins`."
            )
    return None
