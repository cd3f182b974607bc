"""The rule that chooses `whitened`'s settings, from the base training features alone."""

import attrs
import torch
from torch import Tensor

from fscil_plugins import Session

from .._maths import unit
from .._random import permutation
from ._whitening import Spectrum, class_directions, embed

_POWERS = (1.0, 0.7)
_SHRINKAGES = (0.3, 0.15, 0.5, 0.05, 0.7, 0.9)
_BALANCES = (0.25, 0.5, 0.0, 0.75, 1.0, 1.25)
_PART_WEIGHTS = (1.0, 0.5, 2.0, 0.25, 4.0, 0.1, 10.0)

_EPISODES = 6
_SHOTS = 5
_BASE_SHARE = 0.6
_LEAST_CLASSES, _LEAST_IMAGES = 5, 8
_MOST_CLASSES, _MOST_IMAGES = 150, 150


@attrs.frozen
class Settings:
    """The defaults serve where the base session is too small for pseudo-sessions."""

    scales: Tensor
    power: float = 1.0
    shrinkage: float = 0.7
    balance: float = 0.25


@attrs.frozen
class _Episode:
    train: Tensor
    queries: Tensor
    counts: Tensor
    query_counts: Tensor
    base: int


def _episode(classes: list[Tensor], generator: torch.Generator) -> _Episode:
    """Three fifths of the classes keep two thirds of their images, the others five. The last third are queries."""
    chosen = [classes[index] for index in permutation(generator, len(classes))[:_MOST_CLASSES].tolist()]
    shuffled = [rows[permutation(generator, len(rows))[:_MOST_IMAGES]] for rows in chosen]
    base = round(_BASE_SHARE * len(chosen))
    queries = [rows[: len(rows) // 3] for rows in shuffled]
    train = [rows[len(rows) // 3 :][: None if place < base else _SHOTS] for place, rows in enumerate(shuffled)]
    counts, query_counts = (torch.tensor(list(map(len, rows)), device=generator.device) for rows in (train, queries))
    return _Episode(torch.cat(train), torch.cat(queries), counts, query_counts, base)


def _merits(episode: _Episode, embedded: Tensor) -> Tensor:
    """`[shrinkages, balances]`: the accuracy over all classes, plus half the harmonic mean of base and novel."""
    train, counts, base = embedded[episode.train], episode.counts, episode.base
    means = torch.stack([rows.mean(0) for rows in train.split(counts.tolist())])
    deviations, centre = train - means.repeat_interleave(counts, 0), means[:base].mean(0)
    spectrum = Spectrum.of(deviations.T @ deviations, counts)
    means, queries = ((rows - centre) @ spectrum.vectors for rows in (means, embedded[episode.queries]))
    labels, merits = torch.repeat_interleave(episode.query_counts), []
    shares = 1 / episode.query_counts[labels]
    for shrinkage in _SHRINKAGES:
        whiten = spectrum.variances(shrinkage).rsqrt()
        directions, inflation = class_directions(means * whiten, counts, spectrum.noise(shrinkage), base)
        similarity = unit(queries * whiten) @ directions.T
        correct = torch.stack([(similarity * inflation**balance).argmax(1) == labels for balance in _BALANCES]) * shares
        old, new = (correct * (labels < base)).sum(1) / base, (correct * (labels >= base)).sum(1) / (len(counts) - base)
        merits.append(correct.sum(1) / len(counts) + old * new / (old + new).clamp(min=1e-9))
    return torch.stack(merits)


def choose_settings(session: Session) -> Settings:
    """Each further backbone's weight in turn, then the power, the shrinkage and the balance together.

    Ties go to the earlier candidate, and the candidates are listed from the most usual on.
    """
    features = session.features
    rows = session.by_class(torch.arange(len(features), device=session.device))
    classes, scales = [own for own in rows if len(own) >= _LEAST_IMAGES], torch.ones_like(features[0])
    if len(classes) < _LEAST_CLASSES:
        return Settings(scales)
    episodes = [_episode(classes, session.generator) for _ in range(_EPISODES)]

    def merits(power: float, scales: Tensor, episodes: list[_Episode]) -> Tensor:
        embedded = embed(features, power, scales)
        return torch.stack([_merits(episode, embedded) for episode in episodes]).mean(0)

    part_of = torch.repeat_interleave(torch.tensor(session.parts, device=session.device))
    for part in range(1, len(session.parts)):
        candidates = [scales * torch.where(part_of == part, weight, 1.0) for weight in _PART_WEIGHTS]
        scales = max(candidates, key=lambda scales: float(merits(1.0, scales, episodes[: _EPISODES // 2]).max()))
    table = torch.stack([merits(power, scales, episodes) for power in _POWERS])
    power, rest = divmod(int(table.argmax()), table[0].numel())
    shrinkage, balance = divmod(rest, len(_BALANCES))
    return Settings(scales, _POWERS[power], _SHRINKAGES[shrinkage], _BALANCES[balance])
