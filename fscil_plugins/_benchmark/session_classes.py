"""Decides which classes each session has. A label in this module is an index into `Data.classes`."""

from pathlib import Path

from .._common.errors import FscilError, listing
from .._common.settings import Settings
from .._data.class_lists import read_class_order
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data
from .shuffling import ORDER_STREAM, shuffled


def listed_sessions(data: Data, lists: IndexLists) -> list[list[int]]:
    """Return the labels of each session as the lists have them."""
    return [sorted({data.items[row].label for row in rows}) for rows in lists.sessions]


def follows_sessions_of(lists: IndexLists, data: Data, settings: Settings) -> bool:
    """Say whether the settings agree with the lists. They may override standard lists, but not the user's own."""
    base, *later = listed_sessions(data, lists)
    agrees = (
        settings.base in (None, len(base))
        and settings.ways in (None, len(later[0]))
        and (settings.sessions is None or settings.sessions <= len(later))
        and settings.class_order == "fixed"
    )
    if not agrees and settings.index_list:
        raise FscilError(
            f"The index lists fix the sessions: {len(base)} base classes, then {len(later)} sessions of "
            f"{len(later[0])}. Leave out --base, --ways, --sessions and --class-order, or the lists."
        )
    return agrees


def sessions_by_size(data: Data, benchmark: Benchmark | None, settings: Settings, seed: int) -> list[list[int]]:
    """Return the labels of each session, by the numbers of base classes and of ways.

    A protocol gets all its sessions, also those past `--sessions`. Stopping early never changes the earlier ones.
    """
    labels = list(range(len(data.classes)))
    if isinstance(settings.class_order, Path):
        labels = read_class_order(settings.class_order, data.classes)
    base, ways, later_sessions = _sizes([data.classes[label] for label in labels], benchmark, settings)
    if benchmark and (base, ways) == (benchmark.base, benchmark.ways):
        later_sessions = max(later_sessions, min(benchmark.sessions, (len(labels) - base) // ways))
        labels = labels[: base + later_sessions * ways]
    if settings.class_order == "random":
        labels = shuffled(labels, settings.base_seed(seed), ORDER_STREAM)
        if settings.base_seed(seed) != seed:
            labels[base:] = shuffled(labels[base:], seed, ORDER_STREAM)
    sessions = [labels[:base]] + [labels[base + number * ways :][:ways] for number in range(later_sessions)]
    if isinstance(settings.class_order, Path):
        return sessions
    return [sorted(session) for session in sessions]


def _sizes(classes: list[str], benchmark: Benchmark | None, settings: Settings) -> tuple[int, int, int]:
    """Return the number of base classes, of ways and of later sessions. The settings override the benchmark."""
    base = settings.base
    ways = settings.ways
    stated_sessions = settings.sessions
    if benchmark:
        base = base or benchmark.base
        ways = ways or benchmark.ways
        if (base, ways) == (benchmark.base, benchmark.ways):
            stated_sessions = stated_sessions or benchmark.sessions
    available = len(classes)
    if not base or not ways:
        raise FscilError(f"Say how to divide the {available} classes: give --base and --ways, or --protocol.")

    sessions = stated_sessions or max(1, (available - base) // ways)
    needed = base + sessions * ways
    if needed > available:
        source = settings.class_order if isinstance(settings.class_order, Path) else "the data"
        raise FscilError(
            f"{base} base classes and {sessions} sessions of {ways} need {needed} classes, and {source} has "
            f"{available}. Lower --base, --ways or --sessions."
        )
    if needed < available and not stated_sessions:
        raise FscilError(
            f"After {base} base classes and {sessions} sessions of {ways}, these classes are left over: "
            f"{listing(classes[needed:])}. Change --base or --ways, or leave them out with --sessions {sessions}."
        )
    return base, ways, sessions
