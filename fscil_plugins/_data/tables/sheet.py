"""A table as columns of text, whatever its file's format was."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence

import attrs

from ..._common.errors import FscilError, listing

_MOST_ROWS = 250_000
_MOST_COLUMNS = 2_000
_MOST_CELLS = 5_000_000
_LONGEST_NAME_SHOWN = 60

_YES = {"1", "1.0", "true", "yes", "y"}
_NO = {"0", "0.0", "false", "no", "n", ""}


@attrs.frozen(eq=False)
class Column:
    """A name, and a cell for each row. Neither has spaces around it."""

    name: str
    cells: Sequence[str]

    def __str__(self) -> str:
        return f"'{self.name[:_LONGEST_NAME_SHOWN]}'"

    @functools.cached_property
    def plain_name(self) -> str:
        return plain(self.name)

    @functools.cached_property
    def values(self) -> frozenset[str]:
        return frozenset(self.cells)

    @functools.cached_property
    def is_yes_or_no(self) -> bool:
        return all(is_yes(value) or is_no(value) for value in self.values)

    def determines(self, other: "Column") -> bool:
        """Say whether rows that agree in this column always agree in the other."""
        return len(set(zip(self.cells, other.cells, strict=True))) == len(self.values)

    def groups_like(self, other: "Column") -> bool:
        return self.determines(other) and other.determines(self)


@attrs.frozen(eq=False)
class Sheet:
    """Some columns.

    Attributes:
        numbers: for each row, the number by which a user finds it in the file.
        unit: what those numbers count.
    """

    columns: Sequence[Column]
    numbers: Sequence[int]
    unit: str = "line"
    has_header: bool = True

    @classmethod
    def of(
        cls, names: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int], unit: str = "line"
    ) -> "Sheet":
        """A row may lack its last cells."""
        check_size(len(rows), len(names))
        transposed = itertools.islice(itertools.zip_longest(names, *rows, fillvalue=""), len(names))
        return cls([Column(name, cells) for name, *cells in transposed], numbers, unit)

    def place_of(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def refuse(self, rows: Sequence[int], fault: str, remedy: str) -> None:
        """Raise an error that names these rows, if there are any."""
        if rows:
            raise FscilError(f"These {self.unit}s {fault}: {listing(self.numbers[row] for row in rows)}. {remedy}")


class NoLabelTableError(FscilError):
    """A file names no photos, so it is something other than a label table."""


def check_size(rows: int, columns: int = 1) -> None:
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS or rows * columns > _MOST_CELLS:
        raise FscilError(
            f"It is past the limit of {_MOST_ROWS:,} rows, {_MOST_COLUMNS:,} columns and {_MOST_CELLS:,} cells."
        )


def plain(name: str) -> str:
    """Return a name without case, spaces and underscores."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_yes(cell: str) -> bool:
    return cell.lower() in _YES


def is_no(cell: str) -> bool:
    return cell.lower() in _NO


def named(columns: Iterable[Column], plain_names: Iterable[str]) -> list[Column]:
    wanted = set(plain_names)
    return [column for column in columns if column.plain_name in wanted]
