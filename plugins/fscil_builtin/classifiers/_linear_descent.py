"""Trains the rows of a linear head by SGD, and finds a learning rate for later sessions by rehearsing some."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Session, draw_pseudo_session

from .._maths import append
from .._random import integers, linear_weights

_BATCH_SIZE = 256
_MOMENTUM = 0.9

# A rehearsal has the sessions of the usual protocols. It takes rates from 0.0125 to 1.6.
REHEARSED_WAYS = 5
_REHEARSED_SHOTS = 5
_MOST_REHEARSED_CLASSES = 100
_RATES = [0.1 * 2 ** (step / 2) for step in range(-6, 9)]

_LEAST_CLASSES = 3
_LEAST_IMAGES = 3


def descend(
    weights: Tensor,
    inputs: Tensor,
    labels: Tensor,
    generator: torch.Generator,
    *,
    first_row: int,
    steps: int,
    lr: float,
    network: tuple[nn.Module, float] | None = None,
) -> Tensor:
    """Return the weights with the rows from `first_row` on trained.

    The inputs are features, or images if there is a `network` to train too, which comes with its learning rate.
    """
    fixed_rows = weights[:first_row]
    trained_rows = weights[first_row:].clone().requires_grad_()
    optimiser = torch.optim.SGD([trained_rows], lr, momentum=_MOMENTUM)
    if network:
        optimiser.add_param_group({"params": network[0].parameters(), "lr": network[1]})
    for _ in range(steps):
        rows = integers(generator, len(inputs), _BATCH_SIZE) if len(inputs) > _BATCH_SIZE else slice(None)
        features = network[0](inputs[rows]) if network else inputs[rows]
        optimiser.zero_grad()
        F.cross_entropy(features @ torch.cat([fixed_rows, trained_rows]).T, labels[rows]).backward()
        optimiser.step()
    return torch.cat([fixed_rows, trained_rows.detach()])


def rehearsed_rate(
    session: Session, squared_norm: float, *, base_steps: int, base_lr: float, steps: int
) -> float | None:
    """Return the rate for sessions of `REHEARSED_WAYS` that best balances old and new classes, if data suffices.

    Some base classes play novel ones, and each session trains its own rows. A third of the images is held out.
    """
    features, generator = session.features, session.generator
    all_rows = session.by_class(torch.arange(len(features), device=session.device))
    rows_by_class = [rows for rows in all_rows if len(rows) >= _LEAST_IMAGES]
    if len(rows_by_class) < _LEAST_CLASSES:
        return None
    pseudo = draw_pseudo_session(rows_by_class, generator, max_classes=_MOST_REHEARSED_CLASSES)
    training_rows = pseudo.training_rows(_REHEARSED_SHOTS)

    def labelled(rows: list[Tensor], first: int, stop: int) -> tuple[Tensor, Tensor]:
        labels = [torch.full_like(some, label) for label, some in enumerate(rows[first:stop], start=first)]
        return features[torch.cat(rows[first:stop])], torch.cat(labels)

    base, classes = pseudo.base_classes, len(training_rows)
    zeros = features.new_zeros(base, features.shape[1])
    base_data = labelled(training_rows, 0, base)
    base_weights = descend(zeros, *base_data, generator, first_row=0, steps=base_steps, lr=base_lr / squared_norm)
    first_weights = append(base_weights, linear_weights(generator, classes - base, features.shape[1]))

    weights = first_weights.repeat(len(_RATES), 1, 1)
    rates = features.new_tensor(_RATES) / squared_norm
    for known in range(base, classes, REHEARSED_WAYS):
        stop = min(known + REHEARSED_WAYS, classes)
        shots = labelled(training_rows, known, stop)
        lrs = rates * (stop - known) / REHEARSED_WAYS
        weights[:, known:stop] = _descend_at_each_rate(weights[:, :known], weights[:, known:stop], *shots, steps, lrs)

    parts = [labelled(pseudo.queries, 0, base), labelled(pseudo.queries, base, classes)]

    def harmonic_mean(head: Tensor) -> float:
        old, new = (float(((queries @ head.T).argmax(1) == labels).float().mean()) for queries, labels in parts)
        return 2 * old * new / (old + new) if old and new else 0.0

    scores = [harmonic_mean(head) for head in weights]
    return _RATES[scores.index(max(scores))]


def _descend_at_each_rate(
    fixed_rows: Tensor, new_rows: Tensor, shots: Tensor, labels: Tensor, steps: int, lrs: Tensor
) -> Tensor:
    """Do as `descend` does to one head `[rates, classes, D]` for each rate, all at once. Return the new rows."""
    fixed_logits = fixed_rows @ shots.T
    trained_rows = new_rows.clone().requires_grad_()
    optimiser = torch.optim.SGD([trained_rows], lr=1, momentum=_MOMENTUM)
    for _ in range(steps):
        logits = torch.cat([fixed_logits, trained_rows @ shots.T], dim=1)
        losses = F.cross_entropy(logits, labels.expand(len(lrs), -1), reduction="none").mean(1)
        optimiser.zero_grad()
        (lrs * losses).sum().backward()  # To SGD, a factor on the loss is one on the rate.
        optimiser.step()
    return trained_rows.detach()
