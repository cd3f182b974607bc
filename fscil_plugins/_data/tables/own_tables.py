"""Finds the label tables that lie in a folder of photos, and compares them with its class folders."""

from pathlib import Path

from ..._common.errors import FscilError, listing
from ..image_files import FilesByClass, entries_of
from ..reading import Reading
from .label_column import LABEL_NAMES, likely_labels
from .label_table import PARSERS, LabelTable
from .qualifiers import is_qualifier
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
    except FscilError:
        if has_usual_name and file.suffix.lower() not in (".txt", ".json"):  # Those often hold other things.
            raise
        return None


def only_table(tables: list[LabelTable], folder: Path) -> LabelTable:
    if len(tables) > 1:
        names = listing(table.path.name for table in tables)
        raise FscilError(f"{folder} has several label tables: {names}. Give one of them in place of the folder.")
    return tables[0]


def check_agreement(table: LabelTable, files: FilesByClass, *, folder_has_parts: bool) -> None:
    """Refuse class folders if a table beside them groups or divides the same photos otherwise."""
    photos, others = table.photos_and_others
    class_of = {file: name for name, some in files.items() for file in some}
    found = {row: table.finder.matches(cell) for row, cell in enumerate(photos.cells)}
    rows = [row for row, matches in found.items() if len(matches) == 1 and matches[0] in class_of]
    by_folder = Column("", [class_of[found[row][0]] for row in rows])

    def agrees(labels: Column) -> bool:
        return by_folder.groups_like(Column("", [labels.cells[row] for row in rows]))

    likely = likely_labels(others)
    dividing = [one for one in others if one not in likely and is_qualifier(one) and len(one.values) > 1]
    if likely and not any(map(agrees, likely)):
        fault = f"its column {likely[0]} groups the photos otherwise than the folders {listing(files, at_most=5)} do"
    elif rows and dividing and not folder_has_parts:
        fault = f"its column {dividing[0]} says which photos count"
    else:
        return
    raise FscilError(
        f"{table.path} lies beside class folders, and {fault}. To follow the table, give it in place of the folder. "
        "To follow the folders, move it away."
    )
