"""Decides which of a table's columns names the photos."""

from collections.abc import Sequence
from pathlib import Path

from ..._common.errors import FscilError, listing
from ..image_files import is_image_name
from .photo_finder import PhotoFinder, path_in, steps_of
from .sheet import Column, NoLabelTableError, Sheet, named

# Where several columns have image files, a name of the first group decides, or else one of the second.
_PATH_NAMES = ("path", "filepath", "imagepath")
_FILE_NAMES = ("file", "filename", "image", "imagename", "imageid", "img", "photo")
PHOTO_NAMES = _PATH_NAMES + _FILE_NAMES

_ROWS_TRIED = 200


def photo_columns(sheet: Sheet, finder: PhotoFinder) -> list[Column]:
    """Return the column of the photos, followed by any others that name image files, such as masks."""
    if not sheet.numbers:
        raise NoLabelTableError("It has no rows.")
    candidates = _with_paths(sheet) or _with_stems(sheet, finder)
    if not candidates:
        raise NoLabelTableError(
            f"It has no column of image files. None has endings such as .jpg, or the names of images under "
            f"{finder.folder.absolute()}. If the photos lie elsewhere, name their folder with --photos."
        )
    preferred = named(candidates, _PATH_NAMES) or named(candidates, _FILE_NAMES) or candidates
    if any(sheet.has_header and one.plain_name not in PHOTO_NAMES and finder.matches(one.name) for one in preferred):
        raise FscilError("It needs a header above its rows, such as: id,label")

    def files_of(column: Column) -> list[list[Path]] | None:
        """Return None unless most of its cells lead to one file."""
        matches = [finder.matches(cell) for cell in column.cells[:_ROWS_TRIED]]
        return matches if sum(len(some) == 1 for some in matches) > len(matches) / 2 else None

    # Where bare names find nothing, a column of the same files' whole paths may.
    alike = [column for column in candidates if _ends_as(column, preferred[0])]
    chosen = next((one for one in (preferred[0], *alike) if len(alike) == 1 or files_of(one)), preferred[0])
    for other in preferred:
        is_alike = _ends_as(chosen, other) or _ends_as(other, chosen)
        if other is not chosen and not (is_alike and files_of(other) in (None, files_of(chosen))):
            raise FscilError(f"Each of the columns {listing(candidates)} has image files. Name one of them path.")
    return [chosen, *(column for column in candidates if column is not chosen)]


def _with_paths(sheet: Sheet) -> list[Column]:
    def count_paths(column: Column) -> int:
        return sum(is_image_name(path_in(cell)) for cell in column.cells[:_ROWS_TRIED])

    return _with_most(sheet.columns, [count_paths(column) for column in sheet.columns])


def _with_stems(sheet: Sheet, finder: PhotoFinder) -> list[Column]:
    """Labels may be numbers that name files too, but they repeat. So each value counts once."""

    def count_files(column: Column) -> int:
        return sum(bool(finder.matches(cell)) for cell in set(column.cells[:_ROWS_TRIED]) if cell)

    columns = [column for column in sheet.columns if column.name]  # pandas and R write row numbers without a name.
    return _with_most(columns, [count_files(column) for column in columns])


def _with_most(columns: Sequence[Column], counts: list[int]) -> list[Column]:
    least = max(counts, default=0) / 2
    return [column for column, count in zip(columns, counts, strict=True) if count > least]


def _ends_as(longer: Column, shorter: Column) -> bool:
    """Say whether two columns name the same files, and the first with no fewer folders."""
    for cells in zip(longer.cells[:_ROWS_TRIED], shorter.cells, strict=False):
        whole, ending = (steps_of(path_in(cell)) for cell in cells)
        if whole[len(whole) - len(ending) :] != ending:
            return False
    return True
