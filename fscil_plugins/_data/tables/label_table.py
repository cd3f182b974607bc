"""Reads a label table: CSV with a header, a column of paths relative to the file, and a column of labels."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import attrs
from loguru import logger

from .._common.errors import FscilError, listing
from .._common.files import read_text
from .decoding import IMAGE_SUFFIXES
from .items import Data, Item
from .names import in_class_order, normal_name
from .split_names import part_named

_SUFFIXES = (".csv", ".tsv", ".txt")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_MAX_BYTES = 64 * 2**20
_SEPARATORS = ",;\t|"
_CHARACTERS_TRIED = 65536  # The separator is found in the start of the file.

# Column names without case, spaces and underscores. Each group goes before those after it.
_PATH_COLUMNS = [{"path", "filepath", "imagepath"}, {"file", "filename", "image", "imagename", "img", "photo"}]
_LABEL_COLUMNS = [{"label", "labels"}, {"class", "classname", "labelname"}, {"category", "species", "target"}]
_PART_COLUMNS = {"split", "set", "subset", "dataset", "partition"}

_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!)")
_MAYBE_MISSING = {"nan", "null", "n/a", "<na>", "?", "-"}


@attrs.frozen
class _Row:
    """A row's cells without the spaces around them, and the line of the file on which it starts."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def is_label_table(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES + _SPREADSHEET_SUFFIXES and not path.is_dir()


def read_label_table(path: Path, *, for_testing: bool = False) -> Data:
    """Return a table's items. Its classes, and the images of each, are in the order that a folder would give."""
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise FscilError(f"{path} is a spreadsheet. Save it as CSV in UTF-8.")
    if path.stat().st_size > _MAX_BYTES:
        raise FscilError(f"{path} is past the limit of 64 MiB for a label table.")
    text = read_text(path)
    try:
        header, rows = _header_and_rows(text)
        path_column = _path_column(header, rows)
        label_column = _label_column(header, path_column)
        rows = _rows_of_part(header, rows, label_column, for_testing)
        labels = _labels_of(rows, label_column)
        files = _files_of(rows, path_column, path.parent)
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error
    pairs = sorted(set(zip(labels, files, strict=True)))
    if len(pairs) < len(rows):
        logger.warning("{} rows of {} repeat an earlier one, and are left out.", len(rows) - len(pairs), path)
    index_of = {name: index for index, name in enumerate(in_class_order(labels))}
    pairs.sort(key=lambda pair: index_of[pair[0]])
    return Data(list(index_of), [Item(str(file), index_of[label], file) for label, file in pairs])


def _is_image_path(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in IMAGE_SUFFIXES


def _parse(text: str, separator: str) -> list[_Row]:
    """Return the rows that aren't empty."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            row = _Row(line, [cell.strip().strip("\u200b\ufeff") for cell in cells])
            if any(row.cells):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise FscilError(f"Line {line} can't be read as CSV ({error}). Is a quote left open?") from error
    return rows


def _later_pieces(row: _Row, separator: str) -> list[str]:
    """Return what would be cells of the following lines, if no cell of this row went on over them."""
    return [piece for cell in row.cells for line in cell.split("\n")[1:] for piece in line.split(separator)]


def _header_and_rows(text: str) -> tuple[_Row, list[_Row]]:
    """The separator is the one that best sets paths apart. The header is the last full row above the first path."""

    def paths_set_apart(separator: str) -> int:
        rows = _parse(text[:_CHARACTERS_TRIED], separator)
        return sum(len(row.cells) > 1 and any(map(_is_image_path, row.cells)) for row in rows)

    separator = max(_SEPARATORS, key=paths_set_apart)
    rows = _parse(text, separator)
    if unclosed := [row.line for row in rows if any(map(_is_image_path, _later_pieces(row, separator)))]:
        raise FscilError(f"Line {unclosed[0]} opens a quote that takes in the rows after it. Close it.")
    first = next((index for index, row in enumerate(rows) if any(map(_is_image_path, row.cells))), None)
    if first is None:
        raise FscilError("It has no column of image files. Give each one's path with its ending, such as .jpg.")
    above = [row for row in rows[:first] if sum(map(bool, row.cells)) > 1]
    if not above:
        raise FscilError("It needs a header above its rows, and two columns, such as: path,label")
    header = next((row for row in reversed(above) if _columns_named(row, _PATH_COLUMNS + _LABEL_COLUMNS)), above[-1])
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    if too_long := [row.line for row in body if any(row.cells[len(header.cells) :])]:
        raise FscilError(
            f"These lines have more cells than the header: {listing(too_long)}. Put quotes around a value that has a "
            f"{separator!r} in it."
        )
    return header, body


def _plain_name(column_name: str) -> str:
    return re.sub(r"[\W_]+", "", column_name).casefold()


def _columns_named(header: _Row, groups: Sequence[set[str]]) -> list[int]:
    """Return the columns that have a name of the first group that any has."""
    for names in groups:
        if found := [column for column, name in enumerate(header.cells) if _plain_name(name) in names]:
            return found
    return []


def _path_column(header: _Row, rows: list[_Row]) -> int:
    counts = [sum(_is_image_path(row.cell(column)) for row in rows) for column in range(len(header.cells))]
    candidates = [column for column, count in enumerate(counts) if count > max(counts) / 2]
    named = [column for column in _columns_named(header, _PATH_COLUMNS) if column in candidates]
    if len(named or candidates) > 1:
        names = listing(f"'{header.cells[column]}'" for column in candidates)
        raise FscilError(f"Each of the columns {names} has image files. Name one of them path.")
    return (named or candidates)[0]


def _label_column(header: _Row, path_column: int) -> int:
    # A column without a name has the row numbers that pandas and R write.
    others = [column for column, name in enumerate(header.cells) if name and column != path_column]
    candidates = [column for column in _columns_named(header, _LABEL_COLUMNS) if column != path_column] or others
    if len(candidates) != 1:
        names = listing(f"'{header.cells[column]}'" for column in candidates)
        raise FscilError(f"It isn't clear which column has the labels, of {names or 'none'}. Name exactly one label.")
    return candidates[0]


def _rows_of_part(header: _Row, rows: list[_Row], label_column: int, for_testing: bool) -> list[_Row]:
    """If a column says which rows are for training, return those, or else those for testing."""
    for column in _columns_named(header, [_PART_COLUMNS]):
        parts = [part_named(row.cell(column)) for row in rows]
        if column == label_column or not any(parts):
            continue
        if unclear := [row.line for row, part in zip(rows, parts, strict=True) if not part]:
            name = header.cells[column]
            raise FscilError(f"On these lines, '{name}' isn't train, validation or test: {listing(unclear)}.")
        wanted = next((part for part in ("test", "validation") if for_testing and part in parts), "train")
        if wanted not in parts:
            raise FscilError(f"Its column '{header.cells[column]}' marks no row for training.")
        logger.info("Taking the {} rows of {} that are marked as {}", parts.count(wanted), len(rows), wanted)
        return [row for row, part in zip(rows, parts, strict=True) if part == wanted]
    return rows


def _labels_of(rows: list[_Row], column: int) -> list[str]:
    """Labels stay text, so that 007 isn't 7, and NA is a name like any other."""
    labels = [normal_name(row.cell(column).replace("\xa0", " ")) for row in rows]
    if blank := [row.line for row in rows if not row.cell(column) or _FAILED_FORMULA.fullmatch(row.cell(column))]:
        raise FscilError(f"These lines have no label: {listing(blank)}. Label or remove them.")
    if doubtful := sorted({f"'{label}'" for label in labels if label.lower() in _MAYBE_MISSING}):
        logger.warning("{} may stand for a missing label, but is taken as the name of a class.", listing(doubtful))
    return labels


def _files_of(rows: list[_Row], column: int, folder: Path) -> list[Path]:
    files = [_find_file(row.cell(column), folder) for row in rows]
    absent = [f"'{row.cell(column)}' on line {row.line}" for row, file in zip(rows, files, strict=True) if not file]
    if absent:
        raise FscilError(
            f"{len(absent)} of its {len(rows)} files aren't there: {listing(absent, at_most=5)}. Paths start from the "
            f"table's own folder, {folder.absolute()}."
        )
    return [file for file in files if file]


def _find_file(written: str, folder: Path) -> Path | None:
    """A table from Windows has backslashes, and one from another system may spell accents in the other way."""
    with_slashes = written.replace("\\", "/")
    spellings = [written, normal_name(with_slashes), unicodedata.normalize("NFD", with_slashes)]
    return next((folder / spelling for spelling in spellings if os.path.isfile(folder / spelling)), None)
