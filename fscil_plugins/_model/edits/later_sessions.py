"""The edits of a model whose network trains on the photos of each added class.

Each row of its table keeps the features from the network of its own step, as the classifiers of a benchmark do. Nothing
takes a photo out of that network again, so such a model only gains photos.
"""

import attrs
import numpy as np
from torch import Tensor

from ..._common.errors import FscilError, listing
from ..._data.items import Inputs
from ..._engine.engine import Engine
from ..._engine.later_training import changing_branches, train_session
from ..._plugins.kinds import exports_needed_by
from ..files.probe import Probes
from ..state import ModelState
from ..table import Table


def _trainers_of(engine: Engine) -> list[str]:
    return [engine.branches[index].trainers[-1].alias for index in changing_branches(engine)]


def obstacle_to_replaying(engine: Engine) -> str | None:
    """Learning a table again goes through all its sessions, and only the last one's training is kept."""
    changing = changing_branches(engine)
    for classifier in engine.classifiers:
        trains_itself = engine.composition.backbone_trained_by(classifier) in changing
        if trains_itself or (changing and exports_needed_by(classifier.plugin)):
            return f"'{classifier.alias}' builds on each session's training. Train again with `fscil sync --plugins`."
    return None


def check_only_gains(state: ModelState, table: Table) -> None:
    """Refuse a new table that the networks of such a model can't follow."""
    if not (trainers := _trainers_of(state.engine)):
        return
    rows = table.rows_of(state.table.marks)
    keeps_classes = len(table.classes) >= len(state.table.classes)
    if not (keeps_classes and (rows >= 0).all() and np.array_equal(table.labels[rows], state.table.labels)):
        raise FscilError(
            f"'{trainers[0]}' has trained the network on the model's photos, and can't take any back or relabel them. "
            "Use `fscil undo`, or train again with `fscil sync --plugins`."
        )
    methods = [one.alias for one in state.engine.classifiers if one.alias in trainers]
    counts = zip(state.table.classes, state.table.counts, table.counts, strict=False)
    if methods and (extended := [name for name, before, after in counts if after > before]):
        raise FscilError(
            f"'{methods[0]}' learns a class only in its own session, so more photos of {listing(extended)} would "
            "change nothing. Train again with `fscil sync --plugins`."
        )


def trained_on_new_classes(state: ModelState, photos: Table, inputs: Inputs) -> ModelState:
    """Train on those of some photos whose classes are new, as one session. The result has the table that it had."""
    known = state.table.classes
    new_classes = [name for name in photos.classes if name not in known]
    if not (new_classes and changing_branches(state.engine)):
        return state
    assert not isinstance(inputs, Tensor)
    classes = [*known, *new_classes]
    labels = np.array([classes.index(name) for name in photos.classes])[photos.labels]
    rows = [row for row in np.lexsort([photos.marks, labels]).tolist() if labels[row] >= len(known)]

    engine = state.engine
    engine = engine.with_classifiers(engine.save_classifiers(), engine.classes, engine.sessions)
    number = len(np.unique(state.table.class_steps))
    # The model file keeps the result. In the cache, it would outlast a purge of these photos.
    train_session(engine, number, [inputs[row] for row in rows], labels[rows].tolist(), classes, cache=False)
    return attrs.evolve(
        state,
        learned=attrs.evolve(state.learned, engine=engine),
        probes=Probes.of(engine),
        trained_marks=[*state.trained_marks, *photos.marks[rows].tolist()],
    )
