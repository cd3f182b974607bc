"""Edits through the classifiers' own hooks, for the models that can't learn their table again.

These are models of the formats 1 and 2, and those whose classifiers need images or a lost class's trained weights.
They keep their calibration.
"""

import attrs
import torch
from loguru import logger

from ..._common.errors import FscilError, listing
from ..._engine.features import Features
from ..calibrating.familiarity import Centroids, unit_features
from ..learning import Learned, centroids_of
from ..state import ModelState
from ..table import Table


class InPlace:
    """A copy of a model's classifiers, which takes one edit."""

    def __init__(self, state: ModelState) -> None:
        self._state = state
        engine = state.engine
        self.engine = engine.with_classifiers(engine.save_classifiers(), engine.classes, engine.sessions)
        self._sums = list(state.class_means() * state.learned.centroids.vectors.new_tensor(state.table.counts)[:, None])

    def add(self, new: Table) -> None:
        assert new.features
        classes = list(self._state.table.classes)
        vectors = unit_features(self.engine, new.features)
        session: list[int] = []
        labels: list[int] = []
        for name, rows in zip(new.classes, new.rows_by_class(), strict=True):
            total = vectors[rows.tolist()].sum(0)
            if name in classes:
                label = classes.index(name)
                self._call("add_shots", "add shots to a class", label, new.features.select(rows.tolist()))
                self._sums[label] = self._sums[label] + total
            else:
                session += rows.tolist()
                labels += [len(classes)] * len(rows)
                classes.append(name)
                self._sums.append(total)
        if session:
            self.engine.learn(new.features.select(session), labels, classes)

    def rename(self, label: int, name: str) -> None:
        for classifier in self.engine.classifiers:
            classifier.call("rename_class", label=label, name=name)

    def remove(self, label: int) -> None:
        self._call("remove_class", "remove a class", label)
        self.engine.classes -= 1
        del self._sums[label]

    def learned(self, table: Table) -> Learned:
        """Return the result, for the table that has the same edit."""
        if table.features:
            centroids = centroids_of(self.engine, table)
        else:
            logger.info("This model is from an earlier fscil, and keeps its calibration until you run `fscil sync`.")
            sums = torch.stack(self._sums)
            centroids = Centroids.of_classes(sums / sums.new_tensor(table.counts)[:, None], table)
        return attrs.evolve(self._state.learned, engine=self.engine, centroids=centroids, basis="")

    def _call(self, hook: str, action: str, label: int, features: Features | None = None) -> None:
        """Call an editing hook of every classifier. `action` says in messages what the hook does."""
        if unable := [member.alias for member in self.engine.classifiers if not member.implements(hook)]:
            raise FscilError(f"{listing(unable)} can't {action} in this model. Use `fscil sync`, with all its photos.")
        for alias, caveat in self.engine.edit_class(hook, label, features).items():
            logger.warning("'{}' can't {} exactly. {}", alias, action, caveat)
