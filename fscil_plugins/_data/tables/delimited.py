"""Parses CSV, its variants with other separators, and lists of a path and a label."""

import collections
import csv
import io
import itertools
import re
from typing import NamedTuple

import attrs

from ..._common.errors import FscilError, listing
from ..decoding import IMAGE_SUFFIXES
from ..image_files import is_image_name
from .label_column import LABEL_NAMES
from .photo_column import PHOTO_NAMES
from .sheet import NoLabelTableError, Sheet, check_size, plain

_SEPARATORS = ",;\t| "
_CHARACTERS_TRIED = 65536  # The separator and the header are found in the start of the file.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))

_ENDINGS = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_PATH_BEFORE_A_SPACE = re.compile(rf'^ *+([^"\n]+?(?:{_ENDINGS}))(?= )', re.IGNORECASE | re.MULTILINE)


class _Row(NamedTuple):
    """A row's cells without the spaces around them, and the line of the file on which it starts."""

    line: int
    cells: list[str]

    @property
    def has_a_path(self) -> bool:
        return any(map(is_image_name, self.cells))

    @property
    def filled_cells(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def reach(self) -> int:
        """The number of cells up to the last filled one."""
        return max(itertools.compress(itertools.count(1), self.cells))


def parse_delimited(text: str) -> Sheet:
    """Without a header, the columns are called by their numbers from 1."""
    text = text.translate(_INVISIBLE).rstrip(f"{_SEPARATORS}\n")  # A spreadsheet may end in a million empty rows.
    first_rows = {separator: _parse(text[:_CHARACTERS_TRIED], separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda one: _merit(first_rows[one], one))
    check_size(text.count("\n"), max((row.reach for row in first_rows[separator]), default=1))
    header = _header_among(first_rows[separator])

    rows = _parse(text, separator)
    _check_quotes(rows, separator, header.reach)
    header = next((row for row in rows if row.line == header.line), header)  # The start may have cut it short.
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    if header.line and all(row.reach == header.reach + 1 and row.cells[0].isdecimal() for row in body):
        header = _Row(header.line, ["", *header.cells])  # R writes no heading above its row numbers.
    if too_long := [row.line for row in body if any(row.cells[len(header.cells) :])]:
        raise FscilError(
            f"These lines have more cells than the {'header' if header.line else 'first'}: {listing(too_long)}. Put "
            f"quotes around a value that has a {separator!r} in it."
        )
    width = max(row.reach for row in (header, *body))
    sheet = Sheet.of(header.cells[:width], [row.cells for row in body], [row.line for row in body])
    return attrs.evolve(sheet, has_header=bool(header.line))


def _parse(text: str, separator: str) -> list[_Row]:
    """Return the rows that aren't empty."""
    if separator == " ":
        text = _PATH_BEFORE_A_SPACE.sub(r'"\1"', text)  # Lists don't quote a path that has spaces.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                rows.append(_Row(line, stripped))
            line = reader.line_num + 1
    except csv.Error as error:
        raise FscilError(f"Line {line} can't be read as CSV ({error}). Is a quote left open?") from error
    return rows


def _merit(rows: list[_Row], separator: str) -> tuple[int, bool, int]:
    """The right separator sets the most paths apart, or else gives the most rows of one width. Any beats a space."""
    divided = [row for row in rows if len(row.cells) > 1]
    widths = collections.Counter(len(row.cells) for row in divided)
    is_clean = separator != " " or not any(other in "".join(row.cells) for row in rows[:1] for other in ",;\t|")
    paths = sum(row.has_a_path for row in divided)
    return paths * is_clean, bool(divided) and separator != " ", max(widths.values(), default=0)


def _header_among(rows: list[_Row]) -> _Row:
    """The header is the last full row above the first path that has the most known names.

    Title lines may come before it."""
    first = next((index for index, row in enumerate(rows) if row.has_a_path), None)
    above = [row for row in rows[:first] if row.filled_cells > 1]
    if first is None:
        return _header_above_ids(above)
    if not above:
        return _Row(0, [str(number + 1) for number in range(len(rows[first].cells))])
    return max(reversed(above), key=lambda row: len({*map(plain, row.cells)} & {*PHOTO_NAMES, *LABEL_NAMES}))


def _header_above_ids(rows: list[_Row]) -> _Row:
    """Where no cell looks like a path, the header is the first row that reaches as far as the usual one."""
    if not rows:
        raise NoLabelTableError("It has no column of image files.")
    ((usual_reach, _),) = collections.Counter(row.reach for row in rows).most_common(1)
    return next(row for row in rows if row.reach >= usual_reach)


def _check_quotes(rows: list[_Row], separator: str, width: int) -> None:
    """A cell may go on over several lines, but not over what would be later rows."""
    for row in rows:
        if "\n" not in "".join(row.cells):
            continue
        later_lines = [line.split(separator) for cell in row.cells for line in cell.split("\n")[1:]]
        has_a_path = any(is_image_name(piece) for pieces in later_lines for piece in pieces)
        if has_a_path or all(len(pieces) == width for pieces in later_lines):
            raise FscilError(f"Line {row.line} opens a quote that takes in the rows after it. Close it.")
