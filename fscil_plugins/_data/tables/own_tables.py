"""Finds the label tables that lie in a folder of photos, and compares them with its class folders."""

from pathlib import Path

from ..._common.errors import FscilError, listing
from ..image_files import FilesByClass, entries_of
from ..left_out import tell_of_left_out
from ..reading import Reading
from ..split_names import Part, part_named
from .label_column import LABEL_NAMES, possible_labels
from .label_table import PARSERS, LabelTable
from .qualifiers import has_parts, is_qualifier, lets_all_rows_count
from .sheet import Column, NoLabelTableError, named, plain

# What Hugging Face, Roboflow and most people call a folder's table. Under another name, a column must tell.
_USUAL_STEMS = {"metadata", "labels", "classes", "annotations"}


def own_tables(folder: Path, reading: Reading) -> list[LabelTable]:
    """Return the tables in the folder itself that name photos, and have a usual name or a column of labels."""
    files = [Path(entry) for entry in entries_of(folder) if Path(entry).suffix.lower() in PARSERS and entry.is_file()]
    return [table for file in files if (table := _label_table_at(file, reading))]


def _label_table_at(file: Path, reading: Reading) -> LabelTable | None:
    has_usual_name = plain(file.stem) in _USUAL_STEMS
    try:
        table = LabelTable(file, reading)
        label_names = [plain(reading.label_column)] if reading.label_column else LABEL_NAMES
        has_labels = has_usual_name or named(table.sheet.columns, label_names)
        return table if has_labels and table.photos_and_others else None
    except NoLabelTableError:
        return None
    except FscilError as error:
        if file.suffix.lower() in (".txt", ".json"):  # Those often hold other things.
            return None
        if has_usual_name:
            raise
        tell_of_left_out(f"A table that may label the photos can't be read, and is left out. {error}")
        return None


def only_table(tables: list[LabelTable], folder: Path) -> LabelTable:
    if len(tables) > 1:
        names = listing(table.path.name for table in tables)
        raise FscilError(f"{folder} has several label tables: {names}. Give one of them in place of the folder.")
    return tables[0]


def check_agreement(table: LabelTable, files: FilesByClass, part: Part | None) -> None:
    """Refuse the class folders of a part, or of no part, if a table beside them says otherwise of the same photos."""
    photos, others = table.photos_and_others
    class_of = {file: name for name, some in files.items() for file in some}
    matches = [table.finder.matches(cell) for cell in photos.cells]
    rows = [row for row, some in enumerate(matches) if some and all(file in class_of for file in some)]
    folder_of = {row: class_of[matches[row][0]] for row in rows if len(matches[row]) == 1}
    if not rows:
        return

    def agrees(labels: Column) -> bool:
        """A table may have other names for the classes, such as numbers, but not one folder's name for another."""
        cells = [labels.cells[row] for row in folder_of]
        is_swapped = any(cell in files and cell != name for cell, name in zip(cells, folder_of.values(), strict=True))
        return not is_swapped and Column("", cells).groups_like(Column("", list(folder_of.values())))

    likely, grouping = possible_labels(others)
    if not likely and plain(table.path.stem) != "metadata":
        likely = grouping
    if likely and not any(map(agrees, likely)):
        fault = f"its column {likely[0]} groups the photos otherwise than the folders {listing(files, at_most=5)} do"
    elif qualifier := _qualifier_among([one for one in others if one not in likely], rows, part):
        fault = f"its column {qualifier} says which photos count"
    else:
        if grouping and not any(map(agrees, [*likely, *grouping])):
            tell_of_left_out(f"The classes are the folders, and not any of {listing(grouping)} in {table.path}.")
        return
    raise FscilError(
        f"{table.path} lies beside class folders, and {fault}. To follow the table, give it in place of the folder. "
        "To follow the folders, move it away."
    )


def _qualifier_among(columns: list[Column], rows: list[int], part: Part | None) -> Column | None:
    """Return a column by which not all of these rows count, or by which some are of another part."""
    for column in columns:
        of_rows = Column(column.name, [column.cells[row] for row in rows])
        if has_parts(column):
            if any(part_named(value) != (part or "train") for value in of_rows.values):
                return column
        elif is_qualifier(column) and not lets_all_rows_count(of_rows, part or "train"):
            return column
    return None
