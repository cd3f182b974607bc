"""Scratch folders. Each is locked while it is in use, so that a later process can remove what a killed one left."""

import contextlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_TOKEN_LENGTH = 12
_NAME = ".fscil-{token}.partial"

# The lock is held by another process, or the file system has no locks. `filelock.Timeout` is an `OSError`.
_CANNOT_LOCK = (OSError, NotImplementedError)


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, or among the system's temporary files, and remove it afterwards."""
    # On Windows, a file keeps its first folder's rights when it is moved. Only the temporary files are private.
    mode = 0o777 if parent else 0o700
    parent = parent or Path(tempfile.gettempdir())
    remove_abandoned_scratch(parent)
    folder = parent / _NAME.format(token=uuid.uuid4().hex[:_TOKEN_LENGTH])
    lock = _lock_of(folder)
    if not parent.is_dir():  # The lock would make it.
        raise NotADirectoryError(0, f"{parent} is not a folder")
    with contextlib.suppress(*_CANNOT_LOCK):
        lock.acquire(timeout=0)  # This comes first, so that nobody ever sees the folder without its lock held.
    try:
        folder.mkdir(mode=mode)
        yield folder
    finally:
        _remove(folder, lock)


def remove_abandoned_scratch(parent: Path) -> None:
    """Remove the scratch folders in `parent` whose processes have died."""
    for folder in _scratch_folders(parent):
        lock = _lock_of(folder)
        with contextlib.suppress(*_CANNOT_LOCK):
            lock.acquire(timeout=0)
            _remove(folder, lock)


def is_scratch_in_use(parent: Path) -> bool:
    """Say whether a living process has a scratch folder in `parent`."""
    remove_abandoned_scratch(parent)
    return bool(_scratch_folders(parent))


def _scratch_folders(parent: Path) -> list[Path]:
    return list(parent.glob(_NAME.format(token="?" * _TOKEN_LENGTH)))


def _lock_of(folder: Path) -> FileLock:
    return FileLock(f"{folder}.lock")


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with contextlib.suppress(OSError):
        Path(lock.lock_file).unlink()
