"""What the class names add to the scores of `whitened-text`, and the rule that chooses how much."""

import itertools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Session

from .._maths import unit
from ._names import text_columns
from ._pseudo_sessions import FlatSession, draw_flat_sessions, score_predictions
from ._whitening import Spectrum, balancing_factors, class_directions

# A name fits its class if the class's mean scores at least this share of what it scores with any name.
_SHARE_OF_THE_BEST = 0.5
# Unless this share of the base classes' names fit, the names count as meaningless.
_LEAST_SHARE_THAT_FITS = 2 / 3

# One `Blend` must serve all these numbers of shots.
_SHOTS = (0, 1, 5)

# Ties go to the earlier candidate, so each list starts with its most usual value.
_BALANCES = (0.5, 0.0, 1.0)
_WORTHS = (1.0, 0.5, 2.0, 0.25, 0.0)
_WEIGHTS = (2.0, 1.0, 3.0, 0.5, 4.5, 0.0, 7.0, 10.0)
_EXTRA_WEIGHTS = (6.0, 4.5, 8.0, 3.0, 11.0, 2.0, 1.0)
_CANDIDATES = list(itertools.product(_BALANCES, _WORTHS, _WEIGHTS, _EXTRA_WEIGHTS))


class Blend(NamedTuple):
    """How a class's name and its images add up. Each field is a number, or a column `[K, 1]` of candidates.

    Attributes:
        balance: that of `whitened`. The names favour no class, so they change how much of it is needed.
        worth: the number of images that a name is worth.
        weight: what the name's score is multiplied by in a class of many images.
        extra_weight: what is added to that in a class without images.
    """

    balance: Tensor
    worth: Tensor
    weight: Tensor
    extra_weight: Tensor

    def factors(self, counts: Tensor, fits: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Return those of the images' score and of the name's, for all classes.

        `counts` and `fits` are of the classes with images, which come first. A name that doesn't fit is worth no image.
        """
        share_of_images = F.pad(counts / (counts + self.worth * fits), (0, classes - len(counts)))
        return share_of_images, self.weight + (1 - share_of_images) * self.extra_weight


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


def choose_blend(session: Session, embedded: Tensor, settings: dict[str, Tensor]) -> tuple[float, ...]:
    """Return the fields of the `Blend` that is best on pseudo-sessions. `settings` are those of `whitened`."""
    assert session.name_features is not None
    features = text_columns(session.features, session.name_features)
    _, fits = fitting_names(session.class_means(features), session.name_features, session.classes)
    if fits.float().mean() < _LEAST_SHARE_THAT_FITS:
        return float(settings["balance"]), 0.0, 0.0, _EXTRA_WEIGHTS[0]  # Only a class without images uses its name.
    pseudo_sessions = draw_flat_sessions(session)
    if not pseudo_sessions:
        return _CANDIDATES[0]
    scores = torch.stack([_scores(session, one, embedded, features, settings) for one in pseudo_sessions])
    return _CANDIDATES[int(scores.sum(0).argmax())]


def _scores(
    session: Session, pseudo_session: FlatSession, embedded: Tensor, features: Tensor, settings: dict[str, Tensor]
) -> Tensor:
    """Score the candidates on one pseudo-session, whose base classes alone give the whitening."""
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

    candidates = Blend(*embedded.new_tensor(_CANDIDATES).T[:, :, None])
    scores = []
    for shots in _SHOTS:
        learned = (*base_rows, *(rows[:shots] for rows in novel_rows if shots))
        counts = queries.new_tensor([len(rows) for rows in learned])
        means = (_means(embedded, learned) - centre) @ whitener
        directions, inflation = class_directions(means, counts, spectrum.noise(shrinkage), base_classes)
        cosines = whitened_queries @ directions.T
        fitting, fits = fitting_names(_means(features, learned), names, base_classes)
        by_names = centred_queries @ fitting.T

        without_images = (0, len(names) - len(learned))
        cosines = F.pad(cosines, without_images)
        balancing = F.pad(balancing_factors(inflation, counts, base_classes, candidates.balance), without_images)
        of_images, of_names = candidates.factors(counts, fits, len(names))
        pairs = zip(of_images * balancing, of_names, strict=True)
        predictions = [(cosines * of_image).addcmul_(by_names, of_name).argmax(1) for of_image, of_name in pairs]
        scores.append(score_predictions(torch.stack(predictions), pseudo_session))
    return torch.stack(scores).sum(0)


def _means(values: Tensor, rows_by_class: tuple[Tensor, ...]) -> Tensor:
    return torch.stack([values[rows].mean(0) for rows in rows_by_class])
