"""A label table, which names photos and their classes."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from loguru import logger

from ..._common.errors import FscilError, listing
from ..._common.files import read_text
from ..image_files import FilesByClass
from ..left_out import tell_of_left_out
from ..names import normal_name
from ..reading import Reading
from ..split_names import Part, is_just_a_part, part_named
from .delimited import parse_delimited
from .json_records import parse_json, parse_json_lines
from .label_column import columns_behind, label_column
from .photo_column import photo_columns
from .photo_finder import PhotoFinder, path_in, steps_of
from .qualifiers import part_column
from .sheet import Column, Sheet

PARSERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".list"), parse_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), parse_json_lines),
    ".json": parse_json,
}
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_MAX_BYTES = 32 * 2**20

_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!)")
_LIST_IN_CODE = re.compile(r"""\[['"].*['"], ?['"].*['"]\]|\{".*\}""", re.DOTALL)
_LIST_OF_ONE = re.compile(r"""^\[(?:(['"])([^'"]*)\1)?\]$""")  # Or of none, as pandas writes them.
_FILES_SHOWN = 5


def is_label_table(path: Path) -> bool:
    return path.suffix.lower() in (*PARSERS, *_SPREADSHEET_SUFFIXES) and not path.is_dir()


class LabelTable:
    """A table's file. It is parsed at once, but only the rows that are read need a label and a photo.

    Attributes:
        root: the folder from which its paths start.
        places: for each class that has been read, where a user finds it.
    """

    def __init__(self, path: Path, reading: Reading) -> None:
        if not path.is_file():
            raise FscilError(f"There is no file {path}.")
        if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
            raise FscilError(f"{path} is a spreadsheet. Save it as CSV in UTF-8.")
        if path.stat().st_size > _MAX_BYTES:
            raise FscilError(f"{path} is past the limit of 32 MiB for a label table.")
        if reading.photos and not reading.photos.is_dir():
            raise FscilError(f"There is no folder {reading.photos}.")
        self.path = path
        self.root = reading.photos or path.parent
        self.places: dict[str, str] = {}
        self.finder = PhotoFinder(self.root)
        self._asked_column = reading.label_column
        text = read_text(path)
        with self._named_in_errors():
            self.sheet: Sheet = PARSERS[path.suffix.lower()](text)

    @functools.cached_property
    def photos_and_others(self) -> tuple[Column, list[Column]]:
        """The column of the photos, and those that name no image files."""
        with self._named_in_errors():
            with_files = photo_columns(self.sheet, self.finder)
        return with_files[0], [column for column in self.sheet.columns if column not in with_files]

    @functools.cached_property
    def _labels(self) -> Column:
        _, others = self.photos_and_others
        with self._named_in_errors():
            return label_column(others, self._asked_column)

    @functools.cached_property
    def parts(self) -> dict[Part, list[int]]:
        """The rows of each part, if a column names parts, or else the folders of the photos."""
        others = [column for column in self.photos_and_others[1] if column not in columns_behind(self._labels)]
        with self._named_in_errors():
            column = part_column(others)
            if column is None:
                return self._parts_by_folder()
            part_of = {value: part_named(value) for value in column.values}
            unclear = [row for row, cell in enumerate(column.cells) if not part_of[cell]]
            self.sheet.refuse(unclear, f"have a {column} that isn't train, validation or test", "Mend or remove them.")
        rows: dict[Part, list[int]] = {}
        for row, cell in enumerate(column.cells):
            rows.setdefault(part_of[cell] or "train", []).append(row)
        return rows

    def _parts_by_folder(self) -> dict[Part, list[int]]:
        """A folder that has its photo's label for its name is a class, even if that is `train`."""
        rows: dict[Part, list[int]] = {}
        for row, (cell, label) in enumerate(zip(self.photos_and_others[0].cells, self._labels.cells, strict=True)):
            files = self.finder.matches(cell)
            path = files[0].as_posix().removeprefix(f"{self.root.as_posix()}/") if len(files) == 1 else path_in(cell)
            parts = [part_named(name) for name in path.split("/")[:-1] if name != label and is_just_a_part(name)]
            if parts and parts[-1]:
                rows.setdefault(parts[-1], []).append(row)
            else:
                return {}
        return rows if len(rows) > 1 else {}

    def read(self, part: Part | None) -> FilesByClass:
        """Return the files of a part, or else of all rows, in the order that a folder would give."""
        if part and part not in self.parts:
            raise FscilError(f"{self.path} marks no row as {part}, and has only {listing(self.parts)}.")
        rows = self.parts[part] if part else list(range(len(self.sheet.numbers)))
        if part:
            logger.info("Taking the {} rows of {} that are marked as {}", len(rows), len(self.sheet.numbers), part)
        with self._named_in_errors():
            labels, files = self._labels_of(rows), self._files_of(rows)
            first_of: dict[Path, int] = {}
            conflicts = [
                f"{self.sheet.place_of(rows[first])} and {self.sheet.place_of(rows[index])}"
                for index, file in enumerate(files)
                if labels[first := first_of.setdefault(file, index)] != labels[index]
            ]
            if conflicts:
                raise FscilError(f"The same photo is under two labels on {listing(conflicts)}. Keep one of each pair.")
        if repeats := len(rows) - len(first_of):
            logger.warning("{} rows of {} repeat an earlier one, and are left out.", repeats, self.path)
        by_class: FilesByClass = {}
        for file, index in first_of.items():
            by_class.setdefault(labels[index], []).append(file)
            if labels[index] not in self.places:
                self.places[labels[index]] = f"{self.sheet.place_of(rows[index])} of {self.path}"
        return {name: sorted(some, key=_name_order) for name, some in by_class.items()}

    def name_of(self, part: Part) -> str:
        return f"the rows for {part}"

    def tell_of_unused(self, used: set[Part | None]) -> None:
        for part in self.parts.keys() - used:
            tell_of_left_out(f"The {len(self.parts[part])} rows of {self.path.name} for {part} are left out.")

    def _labels_of(self, rows: list[int]) -> list[str]:
        """Labels stay text, so that 007 isn't 7, and NA is a name like any other."""
        cells = [_LIST_OF_ONE.sub(r"\2", self._labels.cells[row]) for row in rows]
        values = set(cells)
        blank = {value for value in values if not value or _FAILED_FORMULA.fullmatch(value)}
        several = _with_several_labels(values)
        for faulty, fault in ((blank, "have no label"), (several, "have several labels")):
            faulty_rows = [row for row, cell in zip(rows, cells, strict=True) if cell in faulty]
            self.sheet.refuse(faulty_rows, fault, "Give each one label, or remove them.")
        names = {value: normal_name(value.replace("\xa0", " ")) for value in values}
        return [names[cell] for cell in cells]

    def _files_of(self, rows: list[int]) -> list[Path]:
        cells = self.photos_and_others[0].cells
        matches = {cell: self.finder.matches(cell) for cell in {cells[row] for row in rows}}
        if absent := [row for row in rows if not matches[cells[row]]]:
            shown = listing((f"'{cells[row]}' on {self.sheet.place_of(row)}" for row in absent), _FILES_SHOWN)
            raise FscilError(
                f"{len(absent)} of its {len(rows)} files aren't under {self.root.absolute()}: {shown}. If the photos "
                "lie elsewhere, name their folder with --photos."
            )
        if unclear := [row for row in rows if len(matches[cells[row]]) > 1]:
            cell = cells[unclear[0]]
            raise FscilError(
                f"{len(unclear)} of its rows match several files. '{cell}' on {self.sheet.place_of(unclear[0])} may be "
                f"{listing(matches[cell], _FILES_SHOWN)}. Name the photos' folder with --photos, or give whole paths."
            )
        self._check_that_paths_differ_as_files_do({files[0] for files in matches.values()})
        return [matches[cells[row]][0] for row in rows]

    def _check_that_paths_differ_as_files_do(self, files: set[Path]) -> None:
        """`train/1.jpg` and `test/1.jpg` both end as a file `1.jpg` does, and at most one of them is that file."""
        first_cell: dict[Path, str] = {}
        for cell in self.photos_and_others[0].cells:
            for file in files.intersection(self.finder.matches(cell)):
                if (other := first_cell.setdefault(file, cell)) != cell:
                    shorter, longer = sorted((steps_of(path_in(one))[:-1] for one in (cell, other)), key=len)
                    if shorter and longer[-len(shorter) :] != shorter and len(self.finder.matches(cell)) == 1:
                        raise FscilError(
                            f"'{other}' and '{cell}' would both be {file}. Give --photos the folder above theirs."
                        )

    @contextlib.contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except FscilError as error:
            if str(error).startswith(f"{self.path}: "):
                raise
            raise type(error)(f"{self.path}: {error}") from error


def _with_several_labels(values: set[str]) -> set[str]:
    """Beside lists and `rose|tulip`, these are the cells that join labels which the table has alone too.

    One such cell with a space may be a name, as "sea lion" is.
    """

    def joining_by(separator: str) -> set[str]:
        pieces = {value: list(map(str.strip, value.split(separator))) for value in values if separator in value}
        return {value for value in pieces if values.issuperset(pieces[value])}

    lists = {value for value in values if "|" in value.strip("|") or _LIST_IN_CODE.fullmatch(value)}
    by_spaces = joining_by(" ")
    return lists | joining_by(",") | joining_by(";") | (by_spaces if len(by_spaces) > 1 else set())


def _name_order(file: Path) -> list[str]:
    return normal_name(file.as_posix()).split("/")
