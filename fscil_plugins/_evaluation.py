"""The evaluator, which alone sees test labels."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _metrics
from ._composition import Composition
from ._data.protocol import Plan
from ._engine import aggregate

# The first paper's Figure 3 follows the test images of base classes 0, 1 and 2.
_WATCHED = 3


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=4).tolist()


class Evaluator:
    """Scores one composition on one plan, from its classifiers' logits."""

    def __init__(self, composition: Composition, plan: Plan) -> None:
        self.composition, self.plan = composition, plan
        self.labels = np.array(plan.labels_of(plan.test))
        self.predicted = np.zeros_like(self.labels)
        self._among_novel = np.zeros_like(self.labels)
        self._watched = list(range(min(_WATCHED, plan.sizes[0])))
        self._watched_logits: list[Tensor] = []
        self._sessions: list[dict[str, Any]] = []
        self._diagnostics: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)

    def seen(self, session: int) -> np.ndarray:
        """The places in the plan's test items of the classes seen by the end of a session."""
        return np.flatnonzero(self.labels < sum(self.plan.sizes[: session + 1]))

    def add(self, places: np.ndarray, logits: Sequence[Tensor]) -> None:
        """Take the logits of some of the current session's test items."""
        scores, base = aggregate(self.composition, logits), self.plan.sizes[0]
        self.predicted[places] = scores.argmax(1).cpu().numpy()
        if scores.shape[1] > base:
            self._among_novel[places] = base + scores[:, base:].argmax(1).cpu().numpy()
        shares = np.array([(self.labels[places] == label) / (self.labels == label).sum() for label in self._watched])
        weights = torch.from_numpy(shares).to(scores)
        self._watched_logits.append(torch.stack([weights @ values for values in logits]))

    def end_session(self, class_weights: Sequence[Tensor | None]) -> None:
        session = len(self._sessions)
        seen = self.seen(session)
        answers = self.labels[seen], self.predicted[seen], self._among_novel[seen]
        self._sessions.append(_metrics.session_metrics(*answers, self.plan.sizes[: session + 1]))
        means = torch.stack(self._watched_logits).sum(0)
        self._watched_logits.clear()
        for member, logits, weights in zip(self.composition.classifiers, means, class_weights, strict=True):
            norms = None if weights is None else _rounded(weights.detach().norm(dim=1))
            self._diagnostics[member.alias].append({"mean_logits": _rounded(logits), "weight_norms": norms})

    def result(self) -> dict[str, Any]:
        by_session = _metrics.session_accuracy(self.labels, self.predicted, self.plan.sizes)
        confusion = collections.Counter(zip(self.labels.tolist(), self.predicted.tolist(), strict=True))
        return {
            "sessions": self._sessions,
            "session_accuracy": by_session,
            "final": _metrics.final_metrics(self._sessions, by_session),
            "split": self.plan.key,
            "class_names": self.plan.classes,
            "confusion": [[*pair, count] for pair, count in sorted(confusion.items())],
            "watched_classes": self._watched,
            "diagnostics": dict(self._diagnostics),
        }
