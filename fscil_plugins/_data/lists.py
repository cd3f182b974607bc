"""Index lists in the field's format: `session_1.txt` is the base session. `test.txt`, optional, is our addition."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from .._errors import FscilError, listing
from .._files import read_text, write_text
from .folder import clean_name
from .table import Data


@attrs.frozen
class Lists:
    """Rows of `Data.items`."""

    sessions: list[list[int]]
    test: list[int] | None


def _session_files(folder: Path) -> dict[int, Path]:
    matches = ((re.fullmatch(r"session_(\d+)\.txt", file.name, re.IGNORECASE), file) for file in folder.glob("*"))
    return {int(match[1]): file for match, file in matches if match}


def _key(line: str, data: Data) -> str:
    name = clean_name(line.strip().replace("\\", "/")).removeprefix("./")
    return name.rpartition("/")[2] if data.by_file_name else name


def read_lists(folder: Path, data: Data) -> Lists:
    files = _session_files(folder)
    if gaps := [number for number in range(1, max([2, *files]) + 1) if number not in files][:1]:
        raise FscilError(f"{folder} lacks session_{gaps[0]}.txt. Index lists run from session_1.txt, the base session.")
    if 0 in files:
        raise FscilError(f"{folder} has a session_0.txt, but the base session is session_1.txt. Number them from 1.")
    rows = {_key(item.name, data): row for row, item in enumerate(data.items)}

    def read(file: Path) -> list[int]:
        names = [_key(line, data) for line in read_text(file).split("\n") if line.strip()]
        if absent := [name for name in names if name not in rows]:
            raise FscilError(f"{file} names {len(absent)} items that the data lacks: {listing(absent, 5)}.")
        if not names:
            raise FscilError(f"{file} is empty.")
        return [rows[name] for name in names]

    test = folder / "test.txt"
    lists = Lists([read(files[number]) for number in sorted(files)], read(test) if test.exists() else None)
    _check(lists, data, folder)
    return lists


def _check(lists: Lists, data: Data, folder: Path) -> None:
    train = [row for session in lists.sessions for row in session]
    if repeated := [row for row, count in collections.Counter(train + (lists.test or [])).items() if count > 1]:
        raise FscilError(f"The lists in {folder} name these twice: {listing(data.items[r].name for r in repeated)}.")
    if leaked := [data.items[row].name for row in train if data.items[row].test]:
        raise FscilError(f"The lists in {folder} train on test items: {listing(leaked)}.")
    labels = [label for session in lists.sessions for label in {data.items[row].label for row in session}]
    if split := [data.classes[label] for label, count in collections.Counter(labels).items() if count > 1]:
        raise FscilError(f"The lists in {folder} put these classes in more than one session: {listing(split)}.")


def write_lists(folder: Path, data: Data, sessions: Sequence[Sequence[int]], test: Sequence[int]) -> None:
    if _session_files(folder):
        raise FscilError(f"{folder} holds index lists already. Choose another folder, or remove them.")
    files = {f"session_{number}.txt": rows for number, rows in enumerate(sessions, 1)} | {"test.txt": test}
    for name, rows in files.items():
        write_text(folder / name, "".join(f"{data.items[row].name}\n" for row in rows))
