"""What the class names add to the scores of `whitened-text`, and the rule that chooses how much."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Session

from .._maths import unit
from ._names import text_columns
from ._pseudo_sessions import BALANCES, FlatSession, draw_flat_sessions, score_predictions
from ._whitening import Spectrum, class_directions

# A name fits its class if the class's mean scores at least this share of what it scores with any name.
_SHARE_OF_THE_BEST = 0.5
# Unless this share of the base classes' names fit, the names count as meaningless.
_LEAST_SHARE_THAT_FITS = 2 / 3

# A `Blend` is chosen for each of these numbers of shots. Ties go to the earlier candidate.
SHOTS = (0, 1, 5)
_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.5, 7.0, 10.0, 15.0)
_EXTRA_WEIGHTS = (5.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.5, 8.0, 10.0)

_WEIGHT_WITHOUT_PSEUDO_SESSIONS = 2.0


class Blend(NamedTuple):
    """How names and images add up.

    Attributes:
        balance: that of `whitened`. The names favour no class, so they change how much of it is needed.
        weight: what the names' scores are multiplied by.
        extra_weight: what is added to that for a class without images.
    """

    balance: float
    weight: float
    extra_weight: float = _EXTRA_WEIGHTS[0]


def fitting_names(means: Tensor, names: Tensor, base_classes: int) -> tuple[Tensor, Tensor]:
    """Return the centred names by which the classes go, and whether each class with images has its own.

    `means` are those classes' mean features, and the other classes come last in `names`. A class whose images don't
    fit its name goes by the one that they fit best. The names then leave the choice between those two to the images.
    """
    names = names - names[:base_classes].mean(0)
    scores = (means - means[:base_classes].mean(0)) @ names[: len(means)].T
    best_scores, best_names = scores.max(1)
    fits = scores.diagonal() >= _SHARE_OF_THE_BEST * best_scores
    with_images = torch.where(fits[:, None], names[: len(means)], names[best_names])
    return torch.cat([with_images, names[len(means) :]]), fits


def choose_blends(session: Session, embedded: Tensor, settings: dict[str, Tensor]) -> list[Blend]:
    """Return one for each of `SHOTS`. `settings` are those that `whitened` has chosen."""
    assert session.name_features is not None
    balance = float(settings["balance"])
    features = text_columns(session.features, session.name_features)
    _, fits = fitting_names(session.class_means(features), session.name_features, session.classes)
    if fits.float().mean() < _LEAST_SHARE_THAT_FITS:
        return [Blend(balance, weight=0.0)] * len(SHOTS)
    pseudo_sessions = draw_flat_sessions(session)
    if not pseudo_sessions:
        return [Blend(balance, _WEIGHT_WITHOUT_PSEUDO_SESSIONS)] * len(SHOTS)

    by_session = [_scores(session, one, embedded, features, settings) for one in pseudo_sessions]
    totals = [torch.stack(scores).sum(0) for scores in zip(*by_session, strict=True)]
    return [_candidates(shots, balance)[int(total.argmax())] for shots, total in zip(SHOTS, totals, strict=True)]


def _candidates(shots: int, balance: float) -> list[Blend]:
    if shots == 0:
        return [Blend(balance, weight, extra) for weight in _WEIGHTS for extra in _EXTRA_WEIGHTS]
    return [Blend(other, weight) for weight in _WEIGHTS for other in dict.fromkeys([balance, *BALANCES])]


def _scores(
    session: Session, pseudo_session: FlatSession, embedded: Tensor, features: Tensor, settings: dict[str, Tensor]
) -> list[Tensor]:
    """Score the candidates for each of `SHOTS` on one pseudo-session, whose base classes alone give the whitening."""
    assert session.name_features is not None
    base_classes, queries = pseudo_session.base_classes, pseudo_session.query_rows
    rows_by_class = pseudo_session.train_rows.split(pseudo_session.train_counts.tolist())
    base_rows, novel_rows = rows_by_class[:base_classes], rows_by_class[base_classes:]
    names = session.name_features[session.labels[torch.stack([rows[0] for rows in rows_by_class])]]

    deviations = torch.cat([embedded[rows] - embedded[rows].mean(0) for rows in base_rows])
    spectrum = Spectrum.from_scatter(deviations.T @ deviations, pseudo_session.train_counts[:base_classes])
    shrinkage = float(settings["shrinkage"])
    whitener = spectrum.eigenvectors * spectrum.variances(shrinkage).rsqrt()
    centre = _means(embedded, base_rows).mean(0)
    whitened_queries = unit((embedded[queries] - centre) @ whitener)
    centred_queries = features[queries] - _means(features, base_rows).mean(0)

    scores = []
    for shots in SHOTS:
        learned = (*base_rows, *(rows[:shots] for rows in novel_rows if shots))
        counts = queries.new_tensor([len(rows) for rows in learned])
        means = (_means(embedded, learned) - centre) @ whitener
        directions, inflation = class_directions(means, counts, spectrum.noise(shrinkage), base_classes)
        without_images = (0, len(names) - len(learned))
        cosines, inflation = F.pad(whitened_queries @ directions.T, without_images), F.pad(inflation, without_images)
        by_names = centred_queries @ fitting_names(_means(features, learned), names, base_classes)[0].T
        has_no_image = torch.arange(len(names), device=names.device) >= len(learned)
        predictions = [
            (cosines * inflation**balance + (weight + extra_weight * has_no_image) * by_names).argmax(1)
            for balance, weight, extra_weight in _candidates(shots, float(settings["balance"]))
        ]
        scores.append(score_predictions(torch.stack(predictions), pseudo_session))
    return scores


def _means(values: Tensor, rows_by_class: tuple[Tensor, ...]) -> Tensor:
    return torch.stack([values[rows].mean(0) for rows in rows_by_class])
