"""A model of plain rows of features, for the scikit-learn estimator. Rows are known by position, and not by content."""

from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.hardware import Hardware
from .fitting import Recipe
from .learning import LEAST_CLASSES, Learned, learn_table
from .table import Table

_ROWS_AT_ONCE = 256


@attrs.define(eq=False)
class ModelOfRows:
    """A table and what is derived from it, which is nothing until it has two classes."""

    recipe: Recipe
    table: Table | None = None
    _learned: Learned | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Plugins at work can't be pickled. A copy derives the same from the table when it is first used."""
        return ModelOfRows, (self.recipe, self.table)

    def with_rows(self, features: Tensor, labels: list[int], new_classes: list[str]) -> "ModelOfRows":
        """Return a model that has these rows too. The labels of `new_classes` follow the known ones."""
        classes = [*(self.table.classes if self.table else ()), *new_classes]
        first = len(self.table) if self.table else 0
        new = Table(
            classes=tuple(classes),
            class_steps=np.zeros(len(classes), np.int64),
            marks=np.arange(first, first + len(labels)),
            files=np.full(len(labels), "", object),
            labels=np.array(labels),
            steps=np.zeros(len(labels), np.int64),
            features=Features([features.cpu()]),
        )
        table = self.table.joined(new) if self.table else new
        return ModelOfRows(self.recipe, table, self._derive(table))

    def _derive(self, table: Table) -> Learned | None:
        assert table.features
        hardware = Hardware.choose(self.recipe.device, "fp32")
        engine = Engine(self.recipe.composition(on_images=False), [], hardware, self.recipe.seed)
        if len(table.classes) < LEAST_CLASSES:
            return None
        return learn_table(
            engine, attrs.evolve(table, features=engine.encode(table.features.by_branch[0])), self._learned
        )

    def probabilities(self, features: Tensor) -> np.ndarray:
        """Return them as `[N, C]`, by label."""
        assert self.table
        learned = self._learned = self._learned or self._derive(self.table)
        if learned is None:
            return np.ones((len(features), 1))
        engine = learned.engine
        chunks = features.split(len(features) if engine.is_transductive else _ROWS_AT_ONCE)
        scores = torch.cat([engine.scores(engine.encode(chunk)).cpu() for chunk in chunks])
        return (scores / learned.temperature).softmax(1).numpy()
