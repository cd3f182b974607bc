"""Makes the protocol of `--validate` from a split's base training images alone."""

import itertools

import attrs
import torch

from .._common.digests import digest_of
from .._common.errors import FscilError, listing
from .._common.settings import Settings
from .._data.items import Data
from .._data.pseudo_sessions import IMAGES_PER_QUERY, PseudoSession, draw_pseudo_session
from .split import Draw, Split, draw_split

_LEAST_CLASSES = 3  # Two that stay base classes, and one that plays a novel class.
_SEED_HEX_DIGITS = 15

_NOTE = "These are validation figures, from base training images alone. They say nothing about the test images."


def validation_split(data: Data, real: Split, settings: Settings, seed: int) -> Split:
    """Divide the base session of the `real` split into sessions of the same ways and shots, as far as it can fill them.

    The base seed decides which classes play novel ones and which images are held out, so seeds that share a
    `train_seed` share the network here too.
    """
    rows_by_class, left_out = _usable_classes(data, real)
    pseudo_session = draw_queries(rows_by_class, settings, seed)
    pools, tests = pools_and_tests_in(pseudo_session, data)
    labels = list(pools)

    shots = None if settings.shots == "all" else real.shots
    all_sessions = _sessions(labels, pseudo_session, real, shots or 1)
    sessions = all_sessions[: len(real.session_sizes)]
    draws = {label: Draw(pool, len(pool)) for label, pool in pools.items()}
    if shots is not None:
        draws |= {label: Draw(pools[label], shots) for label in itertools.chain(*sessions[1:])}
    split = draw_split(data, sessions, draws, tests, settings, seed)

    notes = [_NOTE, *split.notes]
    if left_out:
        notes.append(f"Validation leaves out these base classes, which have too few images: {listing(left_out)}.")
    return attrs.evolve(split, notes=notes, validation_pool=real.train[0], planned_sizes=list(map(len, all_sessions)))


def draw_queries(rows_by_class: list[list[int]], settings: Settings, seed: int) -> PseudoSession:
    """Shuffle the classes by the base seed, and set a third of each one's rows aside."""
    generator = torch.Generator().manual_seed(int(digest_of(settings.base_seed(seed))[:_SEED_HEX_DIGITS], 16))
    return draw_pseudo_session([torch.tensor(rows) for rows in rows_by_class], generator)


def pools_and_tests_in(pseudo_session: PseudoSession, data: Data) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """Return the rows to train on and those to test on, by label, in the order of the draw."""
    labels = [data.items[int(pool[0])].label for pool in pseudo_session.pools]
    pools = {label: pool.tolist() for label, pool in zip(labels, pseudo_session.pools, strict=True)}
    tests = {label: sorted(rows.tolist()) for label, rows in zip(labels, pseudo_session.queries, strict=True)}
    return pools, tests


def images_needed(shots: int) -> int:
    """Return how many images a class must have, so that the shots are left when a third of them play test images."""
    return next(count for count in itertools.count(shots) if count - count // IMAGES_PER_QUERY >= shots)


def _usable_classes(data: Data, real: Split) -> tuple[list[list[int]], list[str]]:
    """Return the rows of each base class that can spare a test image, and the names of the others."""
    rows_by_name: dict[str, list[int]] = {name: [] for name in real.base_classes}
    for row in real.train[0]:
        rows_by_name[data.classes[data.items[row].label]].append(row)
    usable = [rows for rows in rows_by_name.values() if len(rows) >= IMAGES_PER_QUERY]
    if len(usable) < _LEAST_CLASSES:
        raise FscilError(
            f"Validation needs at least {_LEAST_CLASSES} base classes with {IMAGES_PER_QUERY} or more training images "
            f"each. Of the {len(rows_by_name)} base classes, {len(usable)} have that many. Or validate on other "
            "classes, with --validation-classes or --validation-dataset."
        )
    return usable, [name for name, rows in rows_by_name.items() if len(rows) < IMAGES_PER_QUERY]


def _sessions(labels: list[int], pseudo_session: PseudoSession, real: Split, shots: int) -> list[list[int]]:
    """Return each session's labels. The last classes that have enough shots play novel ones, and the rest stay base."""
    candidates = [label for label, pool in zip(labels, pseudo_session.pools, strict=True) if len(pool) >= shots]
    if not candidates:
        needed = images_needed(shots)
        raise FscilError(
            f"Validation with {shots} shots needs a base class of at least {needed} training images, since it holds "
            "out a third of them. Use more base images, lower --shots, or validate on other classes, with "
            "--validation-classes or --validation-dataset."
        )
    available = min(len(candidates), len(labels) - pseudo_session.base_classes)
    ways = min(real.session_sizes[1], available)
    later_sessions = min(len(real.planned_sizes) - 1, available // ways)
    novel = candidates[-ways * later_sessions :]
    base = [label for label in labels if label not in novel]
    return [sorted(base)] + [sorted(novel[start : start + ways]) for start in range(0, len(novel), ways)]
