"""The columns that say which rows count. One of parts is understood, and any other is refused."""

import re
from collections.abc import Sequence

from ..._common.errors import FscilError, listing
from ..split_names import Part, is_just_a_part, part_named, words_of
from .sheet import Column, is_no, is_yes

# Each kind has words that count anywhere in a column's name, and everyday ones that count only as its whole name.
_DIVIDING = ({"split", "subset", "partition", "fold", "kfold"}, {"set", "dataset", "usage", "phase"})
_AFFIRMING = (
    {"confidence", "conf", "score", "probability", "prob", "certainty", "status", "verified", "approved", "reviewed"},
    {"present", "accepted", "correct", "keep", "include", "included", "use"},
)
_DENYING = (
    {"ignore", "ignored", "exclude", "excluded", "skip", "skipped", "rejected", "deleted", "cancelled"},
    {"uncertain"},
)

# An affirming column that has one such value throughout lets all rows count.
_APPROVAL = re.compile(
    r"[\d.,]*[1-9][\d.,]*%?|ok|good|high|done|completed?|approved|accepted|verified|reviewed", re.IGNORECASE
)

_MOST_VALUES_OF_PARTS = 12
_VALUES_SHOWN = 3


def is_qualifier(column: Column) -> bool:
    """Say whether a column is about its rows' use, by its name or by its cells. It is then no column of labels."""
    is_named = any(_is_of(kind, column) for kind in (_DIVIDING, _AFFIRMING, _DENYING))
    return is_named or _is_flag_of_a_part(column) or has_parts(column)


def part_column(columns: Sequence[Column]) -> Column | None:
    """Return the column that names each row's part, if there is one, and refuse every other qualifier."""
    with_parts = [column for column in columns if has_parts(column)]
    if len({tuple(column.cells) for column in with_parts}) > 1:
        raise FscilError(f"Each of the columns {listing(with_parts)} divides the rows into parts. Keep one of them.")
    for column in columns:
        if column not in with_parts and is_qualifier(column) and not lets_all_rows_count(column):
            raise FscilError(
                f"Its column {column} has {listing(sorted(column.values), _VALUES_SHOWN)}, so not every row may be "
                "meant for learning. Remove the other rows and the column, or write train, validation or test into a "
                "column called split."
            )
    return with_parts[0] if with_parts else None


def _is_of(kind: tuple[set[str], set[str]], column: Column) -> bool:
    anywhere, whole = kind
    return bool(words_of(column.name) & anywhere) or column.plain_name.removeprefix("is") in anywhere | whole


def _is_flag_of_a_part(column: Column) -> bool:
    """Such as `is_train`."""
    return part_named(column.name) is not None and column.is_yes_or_no


def has_parts(column: Column) -> bool:
    """Under a name that says nothing, only plain names of parts count, and a lone one only if it is train."""
    if _is_of(_DIVIDING, column):
        return any(map(part_named, column.values))
    if len(column.values) > _MOST_VALUES_OF_PARTS:
        return False
    parts = {part_named(value) for value in column.values if is_just_a_part(value)}
    return len(parts) > 1 or (parts == {"train"} and all(is_just_a_part(value) for value in column.values if value))


def lets_all_rows_count(column: Column, part: Part = "train") -> bool:
    if _is_flag_of_a_part(column):
        return all(map(is_yes if part_named(column.name) == part else is_no, column.values))
    if _is_of(_DENYING, column):
        return all(map(is_no, column.values))
    if _is_of(_AFFIRMING, column):
        is_one_approval = len(column.values) == 1 and _APPROVAL.fullmatch(column.cells[0]) is not None
        return is_one_approval or all(map(is_yes, column.values)) or not any(column.values)
    return len(column.values) == 1
