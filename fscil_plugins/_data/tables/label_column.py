"""Decides which of a table's columns has the labels. Where there is doubt, the user must say."""

import re
from collections.abc import Sequence

import attrs
import numpy as np

import fscil_registry as registry

from ..._common.errors import FscilError, listing
from ..split_names import part_named
from .qualifiers import is_qualifier
from .sheet import Column, is_yes, named, plain

_PLAIN_LABEL_NAMES = ("label", "labels")
LABEL_NAMES = (*_PLAIN_LABEL_NAMES, "class", "classname", "labelname", "category", "species", "target", "choice")

# What Label Studio writes about an annotation, and what pandas and R call the number of a row.
_BOOKKEEPING_NAMES = {"annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement", "unnamed0"}
_ROW_NUMBER_NAMES = {"id", "index"}

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_FEWEST_ROWS_THAT_MUST_REPEAT = 10
_VALUES_SHOWN = 2
_LONGEST_VALUE_SHOWN = 30


@attrs.frozen(eq=False)
class Ticks(Column):
    """The labels that several columns of 0 and 1 give, one for each class. A row with several ticks has a list."""

    columns: Sequence[Column]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Ticks":
        ticked: list[list[str]] = [[] for _ in columns[0].cells]
        for column in columns:
            for row in np.flatnonzero(np.isin(np.array(column.cells, object), [*filter(is_yes, column.values)])):
                ticked[row].append(column.name)
        cells = [str(names) if len(names) > 1 else "".join(names) for names in ticked]
        return cls(",".join(column.name for column in columns), cells, columns)

    @property
    def is_one_in_most_rows(self) -> bool:
        names = {column.name for column in self.columns}
        return sum(cell in names for cell in self.cells) > len(self.cells) / 2


def columns_behind(labels: Column) -> Sequence[Column]:
    return labels.columns if isinstance(labels, Ticks) else [labels]


def label_column(columns: Sequence[Column], asked: str | None) -> Column:
    """Return the labels among a table's columns other than the photos'."""
    if asked is not None:
        return _asked_for(columns, asked)
    candidates = _candidates(columns)
    likely = _likely(candidates)
    if len(likely) == 1:
        chosen = likely[0]
    elif len(plainly_named := named(likely, _PLAIN_LABEL_NAMES)) == 1:
        chosen = plainly_named[0]
    else:
        raise _doubt_among(likely or candidates or columns)
    # Label Studio exports a task's old label beside the choice, which may have any name.
    is_of_a_task = bool(named(columns, ["annotator"])) and chosen.plain_name != "choice"
    others = [column for column in candidates if column is not chosen]
    if rivals := [one for one in others if _is_rival(one, chosen) or (is_of_a_task and not chosen.determines(one))]:
        raise _doubt_among([chosen, *rivals])
    return chosen


def possible_labels(columns: Sequence[Column]) -> tuple[list[Column], list[Column]]:
    """Return the columns that look like labels, and all that group the rows as labels do."""
    candidates = _candidates(columns)
    grouping = [one for one in candidates if _could_name_classes(one) and len(one.values) <= len(one.cells) / 2]
    plain_ones = [one for one in _likely(candidates) if one.plain_name in LABEL_NAMES or isinstance(one, Ticks)]
    return plain_ones or [one for one in _likely(candidates) if one in grouping], grouping


def _asked_for(columns: Sequence[Column], asked: str) -> Column:
    """A list of names, with commas between them, stands for columns of 0 and 1."""

    def find(name: str) -> list[Column]:
        return [column for column in columns if column.name == name.strip()] or named(columns, [plain(name)])

    found = [find(asked)] if find(asked) else [find(name) for name in asked.split(",")]
    if any(len(some) > 1 for some in found):
        raise FscilError(f"It has several columns called '{asked}'. Give each a name of its own.")
    if not all(found):
        hint = registry.suggest(asked, [column.name for column in columns if column.name])
        raise FscilError(f"It has no column '{asked}' beside that of the photos. {hint}")
    chosen = [some[0] for some in found]
    if len(chosen) > 1 and not all(column.is_yes_or_no for column in chosen):
        raise FscilError("--label-column takes one column, or several of 0 and 1.")
    return Ticks.of(chosen) if len(chosen) > 1 else chosen[0]


def _candidates(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that could be labels. Those of 0 and 1 count as one, if they have one tick in a row."""
    columns = [column for column in columns if column.name and not _is_bookkeeping(column)]
    others = [column for column in columns if column.plain_name in LABEL_NAMES or not is_qualifier(column)]
    others = [column for column in others if any(column.values) or column.plain_name in LABEL_NAMES]
    ticks = _ticks_among(columns, others)
    return [ticks, *(column for column in others if column not in ticks.columns)] if ticks else others


def _ticks_among(columns: list[Column], unqualified: list[Column]) -> Ticks | None:
    """A class may have a name such as `train`, so qualifiers join if they fill just the rows that have no tick."""
    flags = [column for column in columns if column.is_yes_or_no and column.plain_name not in _PLAIN_LABEL_NAMES]
    for group in (flags, [column for column in flags if column in unqualified]):
        if len(group) > 1 and not all(part_named(column.name) for column in group):
            ticks = Ticks.of(group)
            is_exact = ticks.values <= {column.name for column in group}
            if is_exact or (ticks.is_one_in_most_rows and all(column in unqualified for column in group)):
                return ticks
    return None


def _is_bookkeeping(column: Column) -> bool:
    is_row_number = column.plain_name in _ROW_NUMBER_NAMES and len(column.values) == len(column.cells)
    return is_row_number or column.plain_name in _BOOKKEEPING_NAMES


def _likely(candidates: list[Column]) -> list[Column]:
    if by_name := named(candidates, LABEL_NAMES) or [one for one in candidates if isinstance(one, Ticks)]:
        return by_name
    return candidates if len(candidates) == 1 and _could_name_classes(candidates[0]) else []


def _could_name_classes(column: Column) -> bool:
    """Captions and row numbers never repeat, and measurements have fractions."""
    never_repeats = len(column.values) == len(column.cells) >= _FEWEST_ROWS_THAT_MUST_REPEAT
    return not never_repeats and not any(map(_FRACTION.fullmatch, column.values))


def _is_rival(other: Column, chosen: Column) -> bool:
    """Say whether another column may be the labels too, or may say which rows count."""
    if chosen.determines(other):
        return False  # It only describes the classes.
    if other.plain_name in LABEL_NAMES or other.is_yes_or_no or isinstance(other, Ticks):
        return True
    # A class in biology has several species, whatever their column is called.
    is_finer = other.determines(chosen) and len(other.values) <= len(other.cells) / 2
    return is_finer and chosen.plain_name not in _PLAIN_LABEL_NAMES and not all(map(_NUMBER.fullmatch, other.values))


def _doubt_among(columns: Sequence[Column]) -> FscilError:
    def with_examples(column: Column) -> str:
        values = (value[:_LONGEST_VALUE_SHOWN] for value in dict.fromkeys(column.cells))
        return f"{column} ({listing(values, _VALUES_SHOWN)})"

    if not columns:
        return FscilError("It has no column of labels beside that of the photos.")
    return FscilError(
        f"It isn't clear which column has the labels: {listing(map(with_examples, columns))}. Name it with "
        "--label-column, and remove any rows that aren't meant for learning."
    )
