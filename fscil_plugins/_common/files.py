"""Reads text files, and writes files atomically: a file is either whole or absent."""

import contextlib
import io
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import FscilError, WriteError
from .scratch import scratch_folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` only if the block succeeds.

    It lies in a folder of its own, since libraries put temporary files beside the one that they write.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as folder:
        scratch = folder / path.name
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.chmod(usual_mode)  # safetensors makes the files that it writes private.
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)


def check_writable(*files: Path) -> None:
    """Refuse files that couldn't be written, so that no work is done for them. This leaves nothing behind."""
    for file in files:
        try:
            if file.is_dir():
                raise IsADirectoryError(0, "It is a folder")
            real_file = Path(os.path.realpath(file))  # Unlike `resolve`, this raises nothing on a loop of links.
            nearest_existing = next(folder for folder in real_file.parents if os.path.lexists(folder))
            with scratch_folder(nearest_existing) as folder:
                (folder / file.name).write_bytes(b"trial")
        except OSError as error:
            raise FscilError(f"{file} can't be written: {error.strerror}. Choose another place.") from error


@contextlib.contextmanager
def naming_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure of the block into a `WriteError` that names `path`, and not some scratch file."""
    try:
        yield
    except (OSError, WriteError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = getattr(cause, "strerror", None) or cause
        raise WriteError(f"Could not write {path}: {reason}. Nothing was changed. Is the disk full?") from error


def write_text(path: Path, text: str) -> None:
    with naming_write_errors(path), replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def read_text(path: Path) -> str:
    """Read UTF-8, or the UTF-16 that Excel and PowerShell write. Any other encoding could only be guessed."""
    content = path.read_bytes()
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeError as error:
        raise FscilError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _readable_entries(folder: Path) -> list[os.DirEntry[str]]:
    """Return a folder's files and folders in name order. A folder that is absent or can't be read has none."""
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        return []
    with os.scandir(folder) as found:
        kept = [entry for entry in found if os.path.isdir(entry) or os.path.isfile(entry)]
    return sorted(kept, key=lambda entry: entry.name)


def files_under(
    folder: Path,
    entries_of: Callable[[Path], list[os.DirEntry[str]]] = _readable_entries,
    ancestors: frozenset[Path] = frozenset(),
) -> Iterator[Path]:
    """Yield the files under a folder, also those in linked folders, which `Path.rglob` leaves out.

    `entries_of` says which of a folder's entries count, and in which order.
    """
    real_folder = folder.resolve()
    if real_folder in ancestors:  # A link has led back up.
        return
    for entry in entries_of(folder):
        if entry.is_dir():
            yield from files_under(Path(entry.path), entries_of, ancestors | {real_folder})
        else:
            yield Path(entry.path)
