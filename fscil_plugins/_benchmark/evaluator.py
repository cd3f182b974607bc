"""Scores a composition on a split's test items. Nothing else sees their labels."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._engine.engine import aggregate, tempered
from .._plugins.composition import Composition
from .._results import metrics
from ..hookspecs import Answers
from .measuring import measure
from .split import Split

# Results keep the mean logits of this many base classes' test images, as Figure 3 of the NoNPC paper shows them.
_WATCHED_CLASSES = 3

_SEED_OF_QUERY_ORDER = 0


class Evaluator:
    """Collects one composition's answers, session by session, and turns them into a run's metrics.

    In each session, it is given the logits of the `queries` in order, in chunks, through `add`. Then `end_session` is
    called. A position is an index into the split's test rows.

    Attributes:
        labels: the true label at each position.
        predicted: the latest predicted label at each position.
    """

    def __init__(self, composition: Composition, split: Split) -> None:
        self.composition = composition
        self.split = split
        self.labels = np.array(split.labels_of(split.test))
        self.predicted = np.zeros_like(self.labels)
        self._predicted_among_novel = np.zeros_like(self.labels)
        self._watched_classes = list(range(min(_WATCHED_CLASSES, split.session_sizes[0])))
        self._shares_of_mean_logits: list[Tensor] = []
        self._metric_plugins = [metric.fresh_copy() for metric in composition.metrics]
        # These two are of the current session, and only there if a metric plugin needs them.
        self._scores: Tensor | None = None
        self._confidences: list[Tensor] = []
        self._accuracy_matrix: list[list[float]] = []
        self._session_metrics: list[dict[str, Any]] = []
        self._diagnostics: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)

    @property
    def _sizes_so_far(self) -> list[int]:
        """The number of classes in each session up to the current one."""
        return self.split.session_sizes[: len(self._session_metrics) + 1]

    def queries(self) -> np.ndarray:
        """Return the positions that the current session is tested on, which are those of all classes seen so far.

        They are shuffled, in the same way in every run, so that an image's neighbours say nothing about its class.
        """
        in_class_order = np.flatnonzero(self.labels < sum(self._sizes_so_far))
        return np.random.default_rng(_SEED_OF_QUERY_ORDER).permutation(in_class_order)

    def add(self, positions: np.ndarray, logits: Sequence[Tensor]) -> None:
        """Take each classifier's logits for some of the current session's queries."""
        scores = aggregate(self.composition, logits)
        self.predicted[positions] = scores.argmax(1).cpu().numpy()
        if self._metric_plugins:
            self._keep_for_metrics(scores, logits)
        base = self.split.session_sizes[0]
        if scores.shape[1] > base:
            self._predicted_among_novel[positions] = base + scores[:, base:].argmax(1).cpu().numpy()
        weights = torch.from_numpy(self._weights_in_watched_means(positions)).to(scores)
        self._shares_of_mean_logits.append(torch.stack([weights @ values for values in logits]))

    def _keep_for_metrics(self, scores: Tensor, logits: Sequence[Tensor]) -> None:
        if self._scores is None:
            self._scores = torch.empty(len(self.queries()), scores.shape[1], device="cpu")
        start = sum(map(len, self._confidences))
        self._scores[start : start + len(scores)] = scores
        aggregator = self.composition.aggregator
        with aggregator.named_in_errors("probabilities"):
            probabilities = aggregator.plugin.probabilities(tempered(self.composition, logits), scores)
            self._confidences.append(probabilities.gather(1, scores.argmax(1, keepdim=True))[:, 0].cpu())

    def end_session(self, weight_norms: Sequence[Tensor | None]) -> dict[str, Any]:
        """Return the current session's metrics. `weight_norms` has those of each classifier's `class_weights`."""
        queries = self.queries()
        labels = self.labels[queries]
        predicted = self.predicted[queries]
        sizes = self._sizes_so_far
        figures = metrics.session_metrics(labels, predicted, self._predicted_among_novel[queries], sizes)
        self._session_metrics.append(figures | self._figures_of_plugins(labels, sizes))
        self._accuracy_matrix.append(metrics.session_accuracy(labels, predicted, sizes))

        mean_logits = torch.stack(self._shares_of_mean_logits).sum(0)
        self._shares_of_mean_logits.clear()
        for classifier, logits, norms in zip(self.composition.classifiers, mean_logits, weight_norms, strict=True):
            row = {"mean_logits": _rounded(logits), "weight_norms": None if norms is None else _rounded(norms)}
            self._diagnostics[classifier.alias].append(row)
        return self._session_metrics[-1]

    def _figures_of_plugins(self, labels: np.ndarray, sizes: list[int]) -> dict[str, float | None]:
        if self._scores is None:
            return {}
        scores, confidence = self._scores, torch.cat(self._confidences)
        self._scores, self._confidences = None, []
        figures: dict[str, float | None] = {}
        for metric in self._metric_plugins:
            answers = Answers(
                scores=scores if metric is self._metric_plugins[-1] else scores.clone(),
                confidence=confidence.clone(),
                labels=torch.tensor(labels, device="cpu"),
                session_sizes=tuple(sizes),
            )
            figures |= measure(metric, answers, is_last=sizes == self.split.session_sizes)
            del answers  # Otherwise this copy would last while the next is made.
        return figures

    def as_json(self) -> dict[str, Any]:
        """Return the metrics after the last session, as a run of a result holds them."""
        final = metrics.final_metrics(self._session_metrics, self._accuracy_matrix)
        for metric in self._metric_plugins:
            final |= {name: self._session_metrics[-1][name] for name in metric.plugin.figures}
        confusion = collections.Counter(zip(self.labels.tolist(), self.predicted.tolist(), strict=True))
        return {
            "sessions": self._session_metrics,
            "session_accuracy": list(self._accuracy_matrix[-1]),
            "accuracy_matrix": self._accuracy_matrix,
            "class_accuracy": metrics.class_accuracy(self.labels, self.predicted),
            "final": final,
            "split": self.split.digest,
            "forced_shots": self.split.has_forced_shots,
            "class_names": self.split.classes,
            "confusion": [[label, predicted, count] for (label, predicted), count in sorted(confusion.items())],
            "watched_classes": self._watched_classes,
            "diagnostics": dict(self._diagnostics),
        }

    def _weights_in_watched_means(self, positions: np.ndarray) -> np.ndarray:
        """Return `[watched classes, positions]`: each query's weight in the mean over each watched class's images."""
        weights = np.zeros((len(self._watched_classes), len(positions)))
        for label in self._watched_classes:
            weights[label, self.labels[positions] == label] = 1 / np.count_nonzero(self.labels == label)
        return weights


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=4).tolist()
