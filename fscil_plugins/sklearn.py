"""A scikit-learn estimator over fscil's classifiers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._model.fitting import Recipe
from ._model.of_rows import ModelOfRows
from ._plugins.selection import Plugins

__all__ = ["Classifier"]


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies features `[N, D]` as a saved model does. Its `partial_fit` takes new classes at any time.

    Unlike photos, rows that are equal all count, and may have different labels.

    Args:
        plugins: the classifiers and the aggregator, as `fscil_plugins.fit` takes them. The default is `looks`.
        options: the plugins' options, by `ALIAS.OPTION`.
        random_state: the seed of all its randomness, as a whole number. None counts as 0.
        device: auto, cpu, cuda or mps.
    """

    def __init__(
        self,
        plugins: Plugins | None = None,
        *,
        options: Mapping[str, object] | None = None,
        random_state: int | None = 0,
        device: str = "auto",
    ) -> None:
        self.plugins = plugins
        self.options = options
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Forget what was learned, and learn these rows."""
        return self._learn(X, y, None, is_first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows, of known classes and of new ones. `classes` only adds to `classes_` in advance."""
        return self._learn(X, y, classes, is_first=not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, classes: Any, *, is_first: bool) -> Self:
        X, y = validate_data(self, X, y, reset=is_first, dtype=np.float32)
        check_classification_targets(y)
        known = y[:0] if is_first else self._labels
        recipe = Recipe(plugins=self.plugins, options=self.options, seed=self.random_state or 0, device=self.device)
        labels = np.concatenate([known, np.setdiff1d(y, known)])
        index_of = {label: index for index, label in enumerate(labels.tolist())}
        earlier = ModelOfRows(recipe) if is_first else self.model_
        model = earlier.with_rows(
            torch.tensor(X), [index_of[label] for label in y.tolist()], list(map(str, labels[len(known) :]))
        )
        announced = y[:0] if is_first else self.classes_
        self.classes_: np.ndarray = np.unique(
            np.concatenate([announced, labels, y[:0] if classes is None else classes])
        )
        self._labels: np.ndarray = labels
        self.model_: ModelOfRows = model
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities `[N, C]`, in the order of `classes_`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float32)
        probabilities = np.zeros((len(X), len(self.classes_)), np.float32)
        probabilities[:, np.searchsorted(self.classes_, self._labels)] = self.model_.probabilities(torch.tensor(X))
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]
