"""Divides a data set into sessions. The division depends on the data, the settings and the seed, never on a method.

Unless it says otherwise, a label in this module is an index into `Data.classes`, and a row one into `Data.items`.
"""

import itertools

import attrs

from .._common.digests import digest_of
from .._common.errors import FscilError, listing
from .._common.settings import Settings
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data, sources_of
from .session_classes import (
    follows_sessions_of,
    held_out_labels,
    listed_sessions,
    sessions_by_size,
    with_novel_classes_shuffled,
)
from .shuffling import SHOTS_STREAM, TEST_STREAM, shuffled

_DEFAULT_SHOTS = 5
_TEST_SHARE = 0.2  # Of each class, where the data has no test items.
_DIGEST_LENGTH = 12


@attrs.frozen
class Split:
    """One division of a data set into sessions. Its labels are indices into its own `classes`.

    Attributes:
        classes: the names of the classes that are used, in session order.
        session_sizes: the number of classes in each session, the base session first.
        planned_sizes: the same for the whole protocol, which `--sessions` may stop early.
        train: each session's training rows.
        test: the test rows, class by class.
        labels: the label of each row that is used, with the training rows first.
        notes: what results should say about the division.
        digest: a short digest of which items are in which session.
        has_forced_shots: whether the shots were to be drawn at random, but no novel class has any to choose from.
        validation_pool: in a split for validation, the training rows of which it is made, with whichever seed's draw.
    """

    classes: list[str]
    session_sizes: list[int]
    planned_sizes: list[int]
    train: list[list[int]]
    test: list[int]
    labels: dict[int, int]
    notes: list[str]
    digest: str
    has_forced_shots: bool = False
    validation_pool: list[int] = attrs.field(factory=list)

    @property
    def rows(self) -> list[int]:
        """Every row that is used, for training or for testing."""
        return list(self.labels)

    @property
    def total_classes(self) -> int:
        return sum(self.planned_sizes)

    @property
    def base_classes(self) -> list[str]:
        return self.classes[: self.session_sizes[0]]

    @property
    def shots(self) -> int:
        """The mean number of training images per class in the first later session, rounded down."""
        return len(self.train[1]) // self.session_sizes[1]

    def labels_of(self, rows: list[int]) -> list[int]:
        return [self.labels[row] for row in rows]


@attrs.frozen
class Draw:
    """The rows that one class may train on, and how many of them it takes."""

    pool: list[int]
    wanted: int


def make_split(
    data: Data, benchmark: Benchmark | None, lists: IndexLists | None, settings: Settings, seed: int
) -> Split:
    """Decide which classes each session has, and which items train and test each class."""
    base_seed = settings.base_seed(seed)
    pools, tests = _pools_and_tests(data, lists, base_seed)
    held_out = set(held_out_labels(data, settings))
    if lists and follows_sessions_of(lists, data, settings, held_out):
        all_sessions = listed_sessions(data, lists)
        if settings.class_order == "novel":
            all_sessions = with_novel_classes_shuffled(all_sessions, seed)
        listed_rows = set(lists.training_rows)
    else:
        all_sessions = sessions_by_size(data, benchmark, settings, seed, held_out)
        # Other novel classes leave the standard base session as it is.
        keeps_base = lists and (data.first_novel or held_out) and listed_sessions(data, lists)[0] == all_sessions[0]
        listed_rows = set(lists.sessions[0]) if lists and keeps_base else set()
    sessions = all_sessions[: 1 + (settings.sessions or len(all_sessions))]
    default_shots = benchmark.shots if benchmark else _DEFAULT_SHOTS

    draws: dict[int, Draw] = {}
    for label in sessions[0]:
        draws[label] = _base_draw(pools[label], listed_rows, settings.base_shots)
    for label in itertools.chain(*sessions[1:]):
        listed_shots = len(listed_rows.intersection(pools[label]))
        shots = max(1, len(pools[label])) if settings.shots == "all" else settings.shots
        draws[label] = Draw(pools[label], (listed_shots or default_shots) if shots is None else shots)
    _check_enough_images(draws, data)
    split = draw_split(data, sessions, draws, dict(enumerate(tests)), settings, seed)
    notes = []
    if held_out:
        names = listing(data.classes[label] for label in sorted(held_out))
        notes.append(f"These classes are held out for validation, and are in no session: {names}.")
    if unused := [name for label, name in enumerate(data.classes) if label not in draws and label not in held_out]:
        notes.append(f"These classes are in no session: {listing(unused)}.")
    return attrs.evolve(split, planned_sizes=[len(labels) for labels in all_sessions], notes=notes + split.notes)


def draw_split(
    data: Data,
    sessions: list[list[int]],
    draws: dict[int, Draw],
    tests: dict[int, list[int]],
    settings: Settings,
    seed: int,
) -> Split:
    """Take each class's training rows, and return the split. `sessions` has labels, and the mappings are by label."""
    train = {label: _take(draws[label], settings, settings.base_seed(seed), label) for label in sessions[0]}
    novel_labels = list(itertools.chain(*sessions[1:]))
    train |= {label: _take(draws[label], settings, seed, label) for label in novel_labels}
    split = _assemble(data, sessions, train, tests)
    if settings.draw == "random":
        return _noting_forced_shots(split, [draws[label] for label in novel_labels])
    return split


def _base_draw(pool: list[int], listed_rows: set[int], base_shots: int | None) -> Draw:
    """A base class trains on its listed rows, or else on all, but on at most `base_shots` and at least one."""
    pool = [row for row in pool if row in listed_rows] or pool
    wanted = min(len(pool), base_shots or len(pool))
    return Draw(pool, max(1, wanted))


def _check_enough_images(draws: dict[int, Draw], data: Data) -> None:
    short = [
        f"{data.classes[label]} ({len(draw.pool)} of {draw.wanted})"
        for label, draw in draws.items()
        if len(draw.pool) < draw.wanted
    ]
    if short:
        raise FscilError(f"These classes have too few training images: {listing(short)}. Add some, or lower --shots.")


def _noting_forced_shots(split: Split, novel_draws: list[Draw]) -> Split:
    forced = sum(0 < draw.wanted == len(draw.pool) for draw in novel_draws)
    if forced == 0:
        return split
    note = (
        f"{forced} of the {len(novel_draws)} novel classes have no more training images than shots, so a random draw "
        "gives them the same shots with every seed. Intervals over the seeds leave out that part of the variation."
    )
    return attrs.evolve(split, notes=[*split.notes, note], has_forced_shots=forced == len(novel_draws))


def _take(draw: Draw, settings: Settings, seed: int, label: int) -> list[int]:
    pool = draw.pool
    if settings.draw == "random":
        pool = shuffled(sorted(pool), seed, SHOTS_STREAM, label)
    return sorted(pool[: draw.wanted])


def _assemble(data: Data, sessions: list[list[int]], train: dict[int, list[int]], tests: dict[int, list[int]]) -> Split:
    """Number the classes in session order. `train` and `tests` have each class's rows."""
    class_order = list(itertools.chain(*sessions))
    if untested := [data.classes[label] for label in class_order if not tests[label]]:
        raise FscilError(f"These classes have no test images: {listing(untested)}.")
    train_rows = [[row for label in labels for row in train[label]] for labels in sessions]
    test_rows = [row for label in class_order for row in tests[label]]
    new_label = {label: index for index, label in enumerate(class_order)}
    item_names = [[data.items[row].name for row in rows] for rows in [*train_rows, test_rows]]
    return Split(
        classes=[data.classes[label] for label in class_order],
        session_sizes=[len(labels) for labels in sessions],
        planned_sizes=[len(labels) for labels in sessions],
        train=train_rows,
        test=test_rows,
        labels={row: new_label[data.items[row].label] for row in itertools.chain(*train_rows, test_rows)},
        notes=[],
        digest=digest_of(item_names)[:_DIGEST_LENGTH],
    )


def _pools_and_tests(data: Data, lists: IndexLists | None, seed: int) -> tuple[list[list[int]], list[list[int]]]:
    """Return for each class the rows that it may train on, with the listed ones first, and its test rows."""
    rows_by_class: list[list[int]] = [[] for _ in data.classes]
    for row, item in enumerate(data.items):
        rows_by_class[item.label].append(row)
    position_in_lists = {row: position for position, row in enumerate(lists.training_rows if lists else [])}
    marked_for_test = {row for row, item in enumerate(data.items) if item.test}
    listed_for_test = set(lists.test or ()) if lists else set()
    test_rows: set[int] = set()
    for labels in sources_of(data):
        own = {label: rows_by_class[label] for label in labels}
        own_rows = set(itertools.chain(*own.values()))
        given = own_rows & listed_for_test or own_rows & marked_for_test
        test_rows |= given or _hold_out(own, set(position_in_lists), seed)

    pools = []
    tests = []
    for rows in rows_by_class:
        pool = [row for row in rows if row not in test_rows and row not in marked_for_test]
        pools.append(sorted(pool, key=lambda row: position_in_lists.get(row, len(position_in_lists))))
        tests.append([row for row in rows if row in test_rows])
    return pools, tests


def _hold_out(rows_by_class: dict[int, list[int]], listed_rows: set[int], seed: int) -> set[int]:
    """Draw test rows from each class: at least one, but never its last, and none that the lists train on."""
    held_out = set()
    for label, rows in rows_by_class.items():
        count = max(1, round(_TEST_SHARE * len(rows)))
        count = min(count, len(rows) - 1)
        candidates = [row for row in rows if row not in listed_rows]
        held_out.update(shuffled(candidates, seed, TEST_STREAM, label)[:count])
    return held_out
