"""The columns that say which rows count. One of parts is understood, and any other is refused."""

from collections.abc import Sequence

from ..._common.errors import FscilError, listing
from ..split_names import part_named
from .sheet import Column, is_no, is_yes, named

_PART_NAMES = {"split", "set", "subset", "dataset", "partition", "usage", "phase"}
_FOLD_NAMES = {"fold", "kfold", "splitid"}

# Under the first names, a row counts if its cell says yes, and under the second, if it says no.
_AFFIRMING_NAMES = {
    "confidence", "conf", "score", "probability", "prob", "certainty", "status", "present", "verified", "approved",
    "accepted", "reviewed", "keep", "include", "included", "use",
}  # fmt: skip
_DENYING_NAMES = {
    "ignore", "ignored", "exclude", "excluded", "skip", "skipped", "rejected", "deleted", "cancelled", "wascancelled",
    "uncertain",
}  # fmt: skip

_VALUES_SHOWN = 3


def is_qualifier(column: Column) -> bool:
    """Say whether a column is about its rows' use, by its name or by its cells. It is then no column of labels."""
    is_named = column.plain_name.removeprefix("is") in _AFFIRMING_NAMES | _DENYING_NAMES | _PART_NAMES | _FOLD_NAMES
    is_flag_of_a_part = part_named(column.name) is not None and column.is_yes_or_no  # Such as `is_train`.
    return is_named or is_flag_of_a_part or _has_only_parts(column)


def part_column(columns: Sequence[Column]) -> Column | None:
    """Return the column that names each row's part, if there is one, and refuse every other qualifier."""
    with_parts = [column for column in named(columns, _PART_NAMES) if any(map(part_named, column.values))]
    with_parts += [column for column in columns if column not in with_parts and _has_only_parts(column)]
    if len({tuple(column.cells) for column in with_parts}) > 1:
        raise FscilError(f"Each of the columns {listing(with_parts)} divides the rows into parts. Keep one of them.")
    for column in columns:
        if column not in with_parts and is_qualifier(column) and not _lets_all_rows_count(column):
            raise FscilError(
                f"Its column {column} has {listing(sorted(column.values), _VALUES_SHOWN)}, so not every row may be "
                "meant for learning. Remove the other rows and the column, or write train, validation or test into a "
                "column called split."
            )
    return with_parts[0] if with_parts else None


def _has_only_parts(column: Column) -> bool:
    return all(part_named(value) for value in column.values if value) and any(column.values)


def _lets_all_rows_count(column: Column) -> bool:
    name = column.plain_name.removeprefix("is")
    if name in _DENYING_NAMES:
        return all(map(is_no, column.values))
    if name in _AFFIRMING_NAMES:
        return all(map(is_yes, column.values)) or (len(column.values) == 1 and not is_no(column.cells[0]))
    return len(column.values) == 1
