"""Reads and writes index lists, which say in the field's format which items each session trains on.

`session_1.txt` is the base session. The optional `test.txt` is this project's addition.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from .._common.digests import digest_of
from .._common.errors import FscilError, listing
from .._common.files import read_text
from .._common.outputs import Outputs
from .items import Data
from .names import normal_name

_SESSION_FILE = re.compile(r"session_(\d+)\.txt", re.IGNORECASE)
_LEAST_SESSIONS = 2  # The base session, and one later session.


@attrs.frozen
class IndexLists:
    """The content of a folder of index lists, as rows of `Data.items`.

    Attributes:
        sessions: the training rows of each session.
        test: the test rows, or None if the lists don't give them.
        notes: what results should say about the lists.
    """

    sessions: list[list[int]]
    test: list[int] | None
    notes: Sequence[str] = ()

    @property
    def training_rows(self) -> list[int]:
        return list(itertools.chain(*self.sessions))


def read_index_lists(folder: Path, data: Data) -> IndexLists:
    files = _session_files(folder)
    _check_numbering(files, folder)
    row_of = {_comparable(item.name, data): row for row, item in enumerate(data.items)}
    sessions = [_read_rows(files[number], row_of, data) for number in sorted(files)]
    test_file = folder / "test.txt"
    lists = IndexLists(sessions, _read_rows(test_file, row_of, data) if test_file.exists() else None)
    _check_sessions(lists, data, folder)
    return lists


def write_index_lists(
    folder: Path, data: Data, sessions: Sequence[Sequence[int]], test: Sequence[int], *, force: bool = False
) -> None:
    rows_by_file = {f"session_{number}.txt": rows for number, rows in enumerate(sessions, start=1)} | {"test.txt": test}
    texts = {file: "".join(f"{data.items[row].name}\n" for row in rows) for file, rows in rows_by_file.items()}
    outputs = Outputs(folder, digest_of(texts), force)
    further_lists = [file for file in _session_files(folder).values() if file.name not in texts]
    outputs.check([*texts, *(file.name for file in further_lists)])
    outputs.write(texts)
    for file in further_lists:  # They would pass for later sessions.
        file.unlink()


def _session_files(folder: Path) -> dict[int, Path]:
    """Return the folder's lists by their numbers."""
    files = {}
    for file in folder.glob("*"):
        if match := _SESSION_FILE.fullmatch(file.name):
            files[int(match[1])] = file
    return files


def _check_numbering(files: dict[int, Path], folder: Path) -> None:
    last = max([_LEAST_SESSIONS, *files])
    first_missing = next(number for number in itertools.count(1) if number not in files)
    if first_missing <= last:
        raise FscilError(
            f"{folder} lacks session_{first_missing}.txt. Index lists run from session_1.txt, the base session."
        )
    if 0 in files:
        raise FscilError(f"{folder} has a session_0.txt, but the base session is session_1.txt. Number them from 1.")


def _comparable(name: str, data: Data) -> str:
    """Return an item's name, or a line of a list, in the spelling in which the two are compared."""
    name = normal_name(name.strip().replace("\\", "/")).removeprefix("./")
    if data.by_file_name:
        return name.split("/")[-1]
    return name


def _read_rows(file: Path, row_of: dict[str, int], data: Data) -> list[int]:
    names = [_comparable(line, data) for line in read_text(file).split("\n") if line.strip()]
    if not names:
        raise FscilError(f"{file} is empty.")
    if absent := [name for name in names if name not in row_of]:
        raise FscilError(f"{file} names {len(absent)} items that the data lacks: {listing(absent, at_most=5)}.")
    return [row_of[name] for name in names]


def _check_sessions(lists: IndexLists, data: Data, folder: Path) -> None:
    if rows := _repeated(lists.training_rows + (lists.test or [])):
        raise FscilError(f"The lists in {folder} name these twice: {listing(data.items[row].name for row in rows)}.")
    if leaked := [data.items[row].name for row in lists.training_rows if data.items[row].test]:
        raise FscilError(f"The lists in {folder} train on test items: {listing(leaked)}.")
    labels_by_session = [{data.items[row].label for row in session} for session in lists.sessions]
    if labels := _repeated(itertools.chain(*labels_by_session)):
        names = listing(data.classes[label] for label in labels)
        raise FscilError(f"The lists in {folder} put these classes in more than one session: {names}.")


def _repeated(values: Iterable[int]) -> list[int]:
    return [value for value, count in collections.Counter(values).items() if count > 1]
