"""The rule that chooses the `whitened` head's hyperparameters from the base training features alone.

In a pseudo-session, some base classes act as novel ones, and some training images act as test images.
"""

import itertools

import attrs
import torch
from torch import Tensor

from fscil_plugins import Session, draw_pseudo_session

from .._maths import unit
from ._whitening import Spectrum, balancing_factors, class_directions, embed

# Ties go to the earlier candidate, so each list starts with its most usual value.
_POWERS = (1.0, 0.7)
_SHRINKAGES = (0.3, 0.15, 0.5, 0.05, 0.7, 0.9)
_BALANCES = (0.25, 0.5, 0.0, 0.75, 1.0, 1.25)
_BACKBONE_WEIGHTS = (1.0, 0.5, 2.0, 0.25, 4.0, 0.1, 10.0)

_PSEUDO_SESSIONS = 6
_PSEUDO_SESSIONS_FOR_BACKBONE_WEIGHTS = 3
_NOVEL_SHOTS = 5

# With less data than this, the scores would be mostly noise.
_MIN_CLASSES = 5
_MIN_IMAGES_PER_CLASS = 8

# These limits bound the search's cost.
_MAX_CLASSES = 150
_MAX_IMAGES_PER_CLASS = 150

_MIN_ACCURACY_SUM = 1e-9


@attrs.frozen
class Hyperparameters:
    """What the rule chooses. The defaults apply when the base session is too small for pseudo-sessions.

    Attributes:
        scales: the weight of the backbone that each dimension comes from, `[D]`.
        power: the exponent of the features' power transform.
        shrinkage: how far the covariance moves towards a multiple of the identity, from 0 to 1.
        balance: the power of a class's inflation by which its cosines are multiplied.
    """

    scales: Tensor
    power: float = 1.0
    shrinkage: float = 0.7
    balance: float = 0.25

    def as_tensors(self) -> dict[str, Tensor]:
        numbers = {"power": self.power, "shrinkage": self.shrinkage, "balance": self.balance}
        return {"scales": self.scales} | {name: self.scales.new_tensor(number) for name, number in numbers.items()}


@attrs.frozen
class FlatSession:
    """A pseudo-session with the rows of all its classes in one tensor.

    Attributes:
        train_rows: the indices of its training images, sorted by class.
        train_counts: each class's number of training images.
        query_rows: the indices of its test images, sorted by class.
        query_counts: each class's number of test images.
        base_classes: the number of classes that act as base classes. They come first.
    """

    train_rows: Tensor
    train_counts: Tensor
    query_rows: Tensor
    query_counts: Tensor
    base_classes: int


def choose_hyperparameters(session: Session) -> Hyperparameters:
    """Choose the backbones' weights first, and then the power, the shrinkage and the balance together."""
    pseudo_sessions = draw_flat_sessions(session)
    if not pseudo_sessions:
        return Hyperparameters(scales=torch.ones_like(session.features[0]))

    scales = _choose_scales(session, pseudo_sessions[:_PSEUDO_SESSIONS_FOR_BACKBONE_WEIGHTS])

    scores = torch.stack([_mean_scores(embed(session.features, power, scales), pseudo_sessions) for power in _POWERS])
    candidates = list(itertools.product(_POWERS, _SHRINKAGES, _BALANCES))
    power, shrinkage, balance = candidates[int(scores.flatten().argmax())]
    return Hyperparameters(scales, power, shrinkage, balance)


def draw_flat_sessions(session: Session) -> list[FlatSession]:
    """Draw the pseudo-sessions of a base session, or none if it is too small."""
    all_rows = torch.arange(len(session.features), device=session.device)
    rows_by_class = [rows for rows in session.by_class(all_rows) if len(rows) >= _MIN_IMAGES_PER_CLASS]
    if len(rows_by_class) < _MIN_CLASSES:
        return []
    return [_draw_flat_session(rows_by_class, session.generator) for _ in range(_PSEUDO_SESSIONS)]


def _draw_flat_session(rows_by_class: list[Tensor], generator: torch.Generator) -> FlatSession:
    drawn = draw_pseudo_session(rows_by_class, generator, max_classes=_MAX_CLASSES, max_images=_MAX_IMAGES_PER_CLASS)
    train_rows = drawn.training_rows(_NOVEL_SHOTS)
    return FlatSession(
        train_rows=torch.cat(train_rows),
        train_counts=torch.tensor([len(rows) for rows in train_rows], device=generator.device),
        query_rows=torch.cat(drawn.queries),
        query_counts=torch.tensor([len(rows) for rows in drawn.queries], device=generator.device),
        base_classes=drawn.base_classes,
    )


def _choose_scales(session: Session, pseudo_sessions: list[FlatSession]) -> Tensor:
    """Return a scale per dimension. The first backbone's weight is 1, and the others' are chosen one after another."""

    def best_score(scales: Tensor) -> float:
        embedded = embed(session.features, power=1.0, scales=scales)
        return float(_mean_scores(embedded, pseudo_sessions).max())

    scales = torch.ones_like(session.features[0])
    backbone_of_dimension = torch.repeat_interleave(torch.tensor(session.parts, device=session.device))
    for backbone in range(1, len(session.parts)):
        candidates = [scales.masked_fill(backbone_of_dimension == backbone, weight) for weight in _BACKBONE_WEIGHTS]
        scales = max(candidates, key=best_score)
    return scales


def _mean_scores(embedded: Tensor, pseudo_sessions: list[FlatSession]) -> Tensor:
    """Return the scores `[shrinkages, balances]`, averaged over the pseudo-sessions."""
    return torch.stack([_scores(embedded, pseudo_session) for pseudo_session in pseudo_sessions]).mean(0)


def _scores(embedded: Tensor, pseudo_session: FlatSession) -> Tensor:
    """Fit the head on one pseudo-session, and return its scores `[shrinkages, balances]` on the queries."""
    counts = pseudo_session.train_counts
    base_classes = pseudo_session.base_classes
    train = embedded[pseudo_session.train_rows]
    means = torch.stack([rows.mean(0) for rows in train.split(counts.tolist())])
    deviations = train - means.repeat_interleave(counts, 0)
    spectrum = Spectrum.from_scatter(deviations.T @ deviations, counts)

    # In the basis of the eigenvectors, whitening for any shrinkage only scales each dimension.
    centre = means[:base_classes].mean(0)
    means = (means - centre) @ spectrum.eigenvectors
    queries = (embedded[pseudo_session.query_rows] - centre) @ spectrum.eigenvectors

    scores = []
    for shrinkage in _SHRINKAGES:
        whitening = spectrum.variances(shrinkage).rsqrt()
        directions, inflation = class_directions(means * whitening, counts, spectrum.noise(shrinkage), base_classes)
        similarities = unit(queries * whitening) @ directions.T
        factors = [balancing_factors(inflation, counts, base_classes, balance) for balance in _BALANCES]
        predictions = [(similarities * factor).argmax(1) for factor in factors]
        scores.append(score_predictions(torch.stack(predictions), pseudo_session))
    return torch.stack(scores)


def score_predictions(predictions: Tensor, pseudo_session: FlatSession) -> Tensor:
    """Score each row of labels by its accuracy plus half the harmonic mean of its base and novel accuracies.

    Every class counts equally in these accuracies, whatever its number of queries.
    """
    classes = len(pseudo_session.query_counts)
    base_classes = pseudo_session.base_classes
    labels = torch.repeat_interleave(pseudo_session.query_counts)
    is_base = labels < base_classes
    credit = torch.where(predictions == labels, 1 / pseudo_session.query_counts[labels], 0.0)

    accuracy = credit.sum(1) / classes
    base_accuracy = torch.where(is_base, credit, 0.0).sum(1) / base_classes
    novel_accuracy = torch.where(is_base, 0.0, credit).sum(1) / (classes - base_classes)
    half_harmonic = base_accuracy * novel_accuracy / (base_accuracy + novel_accuracy).clamp(min=_MIN_ACCURACY_SUM)
    return accuracy + half_harmonic
