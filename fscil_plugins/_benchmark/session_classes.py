"""Decides which classes each session has. A label in this module is an index into `Data.classes`."""

import itertools
from collections.abc import Collection
from pathlib import Path

from .._common.errors import FscilError, listing
from .._common.settings import Settings
from .._data.class_lists import listed_classes, read_class_order
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data
from .shuffling import ORDER_STREAM, shuffled


def validation_labels(data: Data, settings: Settings) -> list[int]:
    """Return the labels that `validation_classes` names in some data."""
    named = settings.validation_classes
    if isinstance(named, Path):
        if not named.is_file():
            raise FscilError(f"There is no file {named} of validation classes.")
        return sorted(read_class_order(named, data.classes, data.class_ids))
    try:
        return sorted(listed_classes(named, data.classes, data.class_ids)) if named else []
    except FscilError as error:
        raise FscilError(f"--validation-classes is neither a file nor a valid list. {error}") from error


def held_out_labels(data: Data, settings: Settings) -> list[int]:
    """Return the labels of the real run's data that are kept for validation, and so are in no session."""
    return [] if settings.validation_dataset else validation_labels(data, settings)


def listed_sessions(data: Data, lists: IndexLists) -> list[list[int]]:
    """Return the labels of each session as the lists have them."""
    return [sorted({data.items[row].label for row in rows}) for rows in lists.sessions]


def follows_sessions_of(lists: IndexLists, data: Data, settings: Settings, held_out: Collection[int]) -> bool:
    """Say whether the settings agree with the lists. They may override standard lists, but not the user's own."""
    conflict = _conflict_with(listed_sessions(data, lists), data, settings, held_out)
    if conflict and settings.index_list:
        raise FscilError(conflict)
    return not conflict


def _conflict_with(sessions: list[list[int]], data: Data, settings: Settings, held_out: Collection[int]) -> str | None:
    base, *later = sessions
    if data.first_novel and not max(base) < data.first_novel <= min(itertools.chain(*later)):
        return (
            "The index lists must have the base classes from the first data set, and all others from the novel one. "
            "`fscil data export --novel-dataset` writes such lists."
        )
    if listed := [data.classes[label] for label in itertools.chain(*sessions) if label in held_out]:
        return f"The index lists have these validation classes in their sessions: {listing(listed)}. Hold out others."
    agrees = (
        settings.base in (None, len(base))
        and settings.ways in (None, len(later[0]))
        and (settings.sessions is None or settings.sessions <= len(later))
        and settings.class_order in ("fixed", "novel")
    )
    if agrees:
        return None
    return (
        f"The index lists fix the sessions: {len(base)} base classes, then {len(later)} sessions of "
        f"{len(later[0])}. Leave out --base, --ways, --sessions and --class-order, or the lists."
    )


def with_novel_classes_shuffled(sessions: list[list[int]], seed: int) -> list[list[int]]:
    """Return sessions of the same sizes, with the same base session."""
    labels = iter(shuffled(list(itertools.chain(*sessions[1:])), seed, ORDER_STREAM))
    return [sessions[0], *(sorted(itertools.islice(labels, len(session))) for session in sessions[1:])]


def sessions_by_size(
    data: Data, benchmark: Benchmark | None, settings: Settings, seed: int, held_out: Collection[int]
) -> list[list[int]]:
    """Return the labels of each session, by the numbers of base classes and of ways.

    A protocol gets all its sessions, also those past `--sessions`. Stopping early never changes the earlier ones.
    """
    order = settings.class_order
    labels = list(range(len(data.classes)))
    if isinstance(order, Path):
        labels = read_class_order(order, data.classes, data.class_ids)
    labels = [label for label in labels if label not in held_out]
    base = settings.base or (benchmark.base if benchmark else None)
    if data.first_novel:
        base_labels = _base_of_first_data_set(labels, data, base, settings, seed)
        base, labels = len(base_labels), base_labels + [label for label in labels if label >= data.first_novel]
    base, ways, later_sessions = _sizes(labels, data, base, benchmark, settings)
    if benchmark and (base, ways) == (benchmark.base, benchmark.ways):
        later_sessions = max(later_sessions, min(benchmark.sessions, (len(labels) - base) // ways))
        labels = labels[: base + later_sessions * ways]
    if order == "random" and not data.first_novel:
        labels = shuffled(labels, settings.base_seed(seed), ORDER_STREAM)
        if settings.base_seed(seed) != seed:
            labels[base:] = shuffled(labels[base:], seed, ORDER_STREAM)
    elif order in ("random", "novel"):
        labels[base:] = shuffled(labels[base:], seed, ORDER_STREAM)
    sessions = [labels[:base]] + [labels[base + number * ways :][:ways] for number in range(later_sessions)]
    if isinstance(order, Path):
        return sessions
    return [sorted(session) for session in sessions]


def _base_of_first_data_set(
    labels: list[int], data: Data, base: int | None, settings: Settings, seed: int
) -> list[int]:
    """Where no number is given, all its classes are base classes."""
    own = [label for label in labels if label < data.first_novel]
    if len(own) < (base or 1):
        raise FscilError(f"The first data set offers {len(own)} classes, too few for {base or 1} base classes.")
    if settings.class_order == "random":
        own = shuffled(own, settings.base_seed(seed), ORDER_STREAM)
    return own[:base]


def _sizes(
    labels: list[int], data: Data, base: int | None, benchmark: Benchmark | None, settings: Settings
) -> tuple[int, int, int]:
    """Return the number of base classes, of ways and of later sessions. The settings override the benchmark."""
    classes = [data.classes[label] for label in labels]
    ways = settings.ways
    stated_sessions = settings.sessions
    if benchmark:
        ways = ways or benchmark.ways
        if (base, ways) == (benchmark.base, benchmark.ways):
            stated_sessions = stated_sessions or benchmark.sessions
    available = len(classes)
    if data.first_novel and not ways:
        raise FscilError("Say how to divide the novel data set's classes: give --ways, or --protocol.")
    if not base or not ways:
        raise FscilError(f"Say how to divide the {available} classes: give --base and --ways, or --protocol.")

    sessions = stated_sessions or max(1, (available - base) // ways)
    needed = base + sessions * ways
    if needed > available:
        besides = " besides the validation classes" if held_out_labels(data, settings) else ""
        if data.first_novel:
            raise FscilError(
                f"{sessions} sessions of {ways} need {needed - base} classes, and the novel data set offers "
                f"{available - base}{besides}. Lower --ways or --sessions."
            )
        source = settings.class_order if isinstance(settings.class_order, Path) else "the data"
        raise FscilError(
            f"{base} base classes and {sessions} sessions of {ways} need {needed} classes, and {source} has "
            f"{available}{besides}. Lower --base, --ways or --sessions."
        )
    if needed < available and not stated_sessions:
        raise FscilError(
            f"After {base} base classes and {sessions} sessions of {ways}, these classes are left over: "
            f"{listing(classes[needed:])}. Change --base or --ways, or leave them out with --sessions {sessions}."
        )
    return base, ways, sessions
