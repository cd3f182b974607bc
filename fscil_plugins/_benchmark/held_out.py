"""Makes the protocol of `--validate` from the training images of classes that the real run never learns."""

import collections
import itertools
from collections.abc import Iterable

import attrs

from .._common.errors import FscilError, listing
from .._common.settings import Settings
from .._data.items import Data, marks_of
from .._data.pseudo_sessions import IMAGES_PER_QUERY
from .joining import namesakes
from .leaks import LARGEST_SHARE
from .run_data import RunData
from .split import Draw, Split, draw_split
from .validation import draw_queries, images_needed, pools_and_tests_in


@attrs.frozen(eq=False)
class HeldOut:
    """The held-out classes that validation may use.

    Attributes:
        data: the data that has them.
        rows: their training rows by label, without any image that the real run's classes have too.
        notes: why any others are left out.
    """

    data: Data
    rows: dict[int, list[int]]
    notes: list[str]


def find_held_out(opened: RunData, settings: Settings) -> HeldOut:
    """Leave out what may be one of the real run's classes, by its images or, unless the user chose it, by its name."""
    data = opened.validation_data or opened.data
    rows: dict[int, list[int]] = {label: [] for label in opened.held_out}
    listed_for_test = set(opened.lists.test or ()) if opened.lists and data is opened.data else set()
    for row, item in enumerate(data.items):
        if item.label in rows and not item.test and row not in listed_for_test:
            rows[item.label].append(row)

    own_labels = rows.keys() if data is opened.data else ()
    real_rows = [row for row, item in enumerate(opened.data.items) if item.label not in own_labels]
    real_marks = set(marks_of(opened.data, real_rows))
    copies = set()
    for label, all_rows in rows.items():
        marks = marks_of(data, all_rows)
        rows[label] = [row for row, mark in zip(all_rows, marks, strict=True) if mark not in real_marks]
        if len(all_rows) - len(rows[label]) > LARGEST_SHARE * len(all_rows):
            copies.add(label)
    names = [] if settings.validation_classes else namesakes(data.classes, opened.data.classes)
    named_alike = {label for label in rows if data.classes[label] in names} - copies

    notes = []
    if copies:
        notes.append(
            f"Validation leaves out these classes, which share images with the real run: {_names(data, copies)}."
        )
    if named_alike:
        notes.append(
            "Validation leaves out these classes, which have the names of the real run's, unless --validation-classes "
            f"lists them: {_names(data, named_alike)}."
        )
    return HeldOut(data, {label: rows[label] for label in sorted(rows.keys() - copies - named_alike)}, notes)


def held_out_split(held_out: HeldOut, real: Split, settings: Settings, seed: int) -> Split:
    """Divide the held-out classes as the `real` split is divided, into as many of its sessions as they fill."""
    data = held_out.data
    shots = None if settings.shots == "all" else real.shots
    needed = max(IMAGES_PER_QUERY, images_needed(shots or 1))
    usable = {label: rows for label, rows in held_out.rows.items() if len(rows) >= needed}
    notes = list(held_out.notes)
    if small := held_out.rows.keys() - usable.keys():
        notes.append(
            f"Validation leaves out these classes, with fewer than {needed} training images: {_names(data, small)}."
        )
    ends = [end for end in itertools.accumulate(real.planned_sizes) if end <= len(usable)]
    if len(ends) < 2:
        base, ways = real.planned_sizes[:2]
        raise FscilError(
            f"Validation runs the real protocol, so it needs {base} + {ways} held-out classes, and has {len(usable)}. "
            + " ".join([*notes, "Hold out more."])
        )

    pools, tests = pools_and_tests_in(draw_queries(list(usable.values()), settings, seed), data)
    all_sessions = [sorted(list(pools)[start:end]) for start, end in itertools.pairwise([0, *ends])]
    sessions = all_sessions[: len(real.session_sizes)]
    base_shots = max(collections.Counter(real.labels_of(real.train[0])).values())
    draws = {label: Draw(pools[label], min(base_shots, len(pools[label]))) for label in sessions[0]}
    for label in itertools.chain(*sessions[1:]):
        draws[label] = Draw(pools[label], len(pools[label]) if shots is None else shots)
    split = draw_split(data, sessions, draws, tests, settings, seed)

    source = f" of {settings.validation_dataset}" if settings.validation_dataset else ""
    about = (
        f"These are validation figures, from the training images of held-out classes{source}: {_names(data, usable)}. "
        "They say nothing about the test images."
    )
    return attrs.evolve(
        split,
        notes=[about, *notes, *split.notes],
        planned_sizes=list(map(len, all_sessions)),
        validation_pool=list(itertools.chain(*usable.values())),
    )


def _names(data: Data, labels: Iterable[int]) -> str:
    return listing(data.classes[label] for label in sorted(labels))
