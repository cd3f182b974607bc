"""Parses CSV, its variants with other separators, and lists of a path and a label."""

import collections
import csv
import io
import itertools
import re
from typing import NamedTuple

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
    _check_quotes(rows, separator)
    header = next((row for row in rows if row.line == header.line), header)  # The start may have cut it short.
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    if too_long := [row.line for row in body if any(row.cells[len(header.cells) :])]:
        raise FscilError(
            f"These lines have more cells than the {'header' if header.line else 'first'}: {listing(too_long)}. Put "
            f"quotes around a value that has a {separator!r} in it."
        )
    width = max(row.reach for row in (header, *body))
    return Sheet.of(header.cells[:width], [row.cells for row in body], [row.line for row in body])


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
    """The header is the last full row above the first path. Title lines may come before it."""
    first = next((index for index, row in enumerate(rows) if row.has_a_path), None)
    above = [row for row in rows[:first] if row.filled_cells > 1]
    with_known_names = [row for row in above if {*map(plain, row.cells)} & {*PHOTO_NAMES, *LABEL_NAMES}]
    if first is None:
        return _header_above_ids(above)
    if not above:
        return _Row(0, [str(number + 1) for number in range(len(rows[first].cells))])
    return (with_known_names or above)[-1]


def _header_above_ids(rows: list[_Row]) -> _Row:
    """Where no cell looks like a path, the header is the first row that reaches as far as the usual one."""
    if not rows:
        raise NoLabelTableError("It has no column of image files.")
    ((usual_reach, _),) = collections.Counter(row.reach for row in rows).most_common(1)
    return next(row for row in rows if row.reach >= usual_reach)


def _check_quotes(rows: list[_Row], separator: str) -> None:
    """A cell may go on over several lines, but not over what would be paths of later rows."""
    for row in rows:
        if "\n" not in "".join(row.cells):
            continue
        later_lines = [line for cell in row.cells for line in cell.split("\n")[1:]]
        if any(is_image_name(piece) for line in later_lines for piece in line.split(separator)):
            raise FscilError(f"Line {row.line} opens a quote that takes in the rows after it. Close it.")
