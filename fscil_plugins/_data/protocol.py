"""Divides a data set into sessions. The division depends on the data, the settings and the seed, never on a method."""

import itertools

import attrs
import numpy as np

from .._errors import FscilError, listing
from .._files import content_key
from .._settings import Settings
from .lists import Lists
from .table import Benchmark, Data

_SHOTS = 5
_HELD_OUT = 0.2
_SPLIT, _ORDER, _DRAW = range(3)  # Independent streams of one seed.


@attrs.frozen
class Plan:
    """Items are rows of `Data.items`. Labels are places in `classes`, which is in session order."""

    classes: list[str]
    sizes: list[int]
    train: list[list[int]]
    test: list[int]
    labels: dict[int, int]
    notes: list[str]
    key: str

    def labels_of(self, rows: list[int]) -> list[int]:
        return [self.labels[row] for row in rows]


def _shuffled(values: list[int], *seed: int) -> list[int]:
    return [values[index] for index in np.random.default_rng(seed).permutation(len(values))]


def _pools(data: Data, lists: Lists | None, seed: int) -> tuple[list[list[int]], list[list[int]]]:
    """Each class's training rows, the listed ones first, and its test rows."""
    by_class: list[list[int]] = [[] for _ in data.classes]
    for row, item in enumerate(data.items):
        by_class[item.label].append(row)
    rank = {row: place for place, row in enumerate(itertools.chain(*lists.sessions))} if lists else {}
    held = {row for row, item in enumerate(data.items) if item.test}
    if lists and lists.test:
        test = set(lists.test)
    elif held:
        test = held
    else:
        test = set()
        for label, rows in enumerate(by_class):
            free = [row for row in rows if row not in rank]
            test.update(
                _shuffled(free, seed, _SPLIT, label)[: min(max(1, round(_HELD_OUT * len(rows))), len(rows) - 1)]
            )
    train = [[row for row in rows if row not in test and row not in held] for rows in by_class]
    listed_first = [sorted(rows, key=lambda row: rank.get(row, len(rank))) for rows in train]
    return listed_first, [[row for row in rows if row in test] for rows in by_class]


def _groups(data: Data, benchmark: Benchmark | None, settings: Settings, seed: int) -> list[list[int]]:
    """The classes of each session, by the session sizes."""
    base, ways = settings.base or (benchmark and benchmark.base), settings.ways or (benchmark and benchmark.ways)
    total = len(data.classes)
    if not (base and ways):
        raise FscilError(f"Say how to divide the {total} classes: give --base and --ways, or --protocol.")
    standard = benchmark.sessions if benchmark and (base, ways) == (benchmark.base, benchmark.ways) else None
    sessions = settings.sessions or standard or max(1, (total - base) // ways)
    used = base + sessions * ways
    if used > total:
        raise FscilError(
            f"{base} base classes and {sessions} sessions of {ways} need {used} classes, and the data has {total}. "
            "Lower --base, --ways or --sessions."
        )
    order = list(range(total))
    if used < total and not (settings.sessions or standard):
        raise FscilError(
            f"After {base} base classes and {sessions} sessions of {ways}, these classes are left over: "
            f"{listing(data.classes[used:])}. Change --base or --ways, or leave them out with --sessions {sessions}."
        )
    order = _shuffled(order[:used], seed, _ORDER) if settings.class_order == "random" else order
    return [sorted(order[start:stop]) for start, stop in itertools.pairwise([0, *range(base, used + 1, ways)])]


def _listed_groups(data: Data, lists: Lists, settings: Settings) -> list[list[int]] | None:
    """The classes of each session as the lists have them, unless the settings ask for others."""
    groups = [sorted({data.items[row].label for row in session}) for session in lists.sessions]
    agree = settings.base in (None, len(groups[0])) and settings.ways in (None, len(groups[1]))
    if agree and settings.class_order == "fixed" and (settings.sessions or 0) < len(groups):
        return groups[: settings.sessions + 1] if settings.sessions else groups
    if settings.index_list:
        raise FscilError(
            f"The index lists fix the sessions: {len(groups[0])} base classes, then {len(groups) - 1} sessions of "
            f"{len(groups[1])}. Leave out --base, --ways, --sessions and --class-order, or the lists."
        )
    return None


def make_plan(data: Data, benchmark: Benchmark | None, lists: Lists | None, settings: Settings, seed: int) -> Plan:
    pools, tests = _pools(data, lists, seed)
    listed_groups = _listed_groups(data, lists, settings) if lists else None
    groups = listed_groups or _groups(data, benchmark, settings, seed)
    listed = set(itertools.chain(*lists.sessions)) if lists and listed_groups else set()
    train: list[list[int]] = []
    short = []
    for session, group in enumerate(groups):
        train.append([])
        for label in group:
            pool, in_lists = pools[label], len(listed.intersection(pools[label]))
            if session:
                wanted = settings.shots or in_lists or (benchmark.shots if benchmark else _SHOTS)
            else:
                pool = pool[:in_lists] or pool
                wanted = max(1, min(settings.base_shots or len(pool), len(pool)))
            if len(pool) < wanted:
                short.append(f"{data.classes[label]} ({len(pool)} of {wanted})")
            pool = _shuffled(sorted(pool), seed, _DRAW, label) if settings.draw == "random" else pool
            train[-1] += sorted(pool[:wanted])
    order = list(itertools.chain(*groups))
    if short:
        raise FscilError(f"These classes have too few training images: {listing(short)}. Add some, or lower --shots.")
    if untested := [data.classes[label] for label in order if not tests[label]]:
        raise FscilError(f"These classes have no test images: {listing(untested)}.")
    test = [row for label in order for row in tests[label]]
    place = {label: index for index, label in enumerate(order)}
    unused = [name for label, name in enumerate(data.classes) if label not in place]
    return Plan(
        classes=[data.classes[label] for label in order],
        sizes=[len(group) for group in groups],
        train=train,
        test=test,
        labels={row: place[data.items[row].label] for row in itertools.chain(*train, test)},
        notes=[f"These classes are in no session: {listing(unused)}."] if unused else [],
        key=content_key([[data.items[row].name for row in rows] for rows in (*train, test)])[:12],
    )
