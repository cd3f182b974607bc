"""The entries of the cache. Each has a lock, so that processes can share, replace and clear them side by side."""

import contextlib
import functools
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

import attrs
from filelock import FileLock, Timeout
from loguru import logger

from .environment import cache_folder, environment
from .errors import WriteError
from .scratch import is_scratch_in_use, remove_abandoned_scratch, scratch_folder

DATA_PART = "data"

_SECONDS_TO_WAIT_FOR_AN_ENTRY = 2


@attrs.frozen
class CacheEntry:
    """The files `KEY.*` in one part of the cache.

    Attributes:
        part: the name of the cache's folder.
        key: a digest of all that the entry depends on.
        fresh_token: under `--fresh`, a random word that all processes of the command share. The first of them to lock
            the entry empties it.
    """

    part: str
    key: str
    fresh_token: str | None = None

    def path(self, suffix: str) -> Path:
        return cache_folder(self.part) / f"{self.key}{suffix}"

    def has(self, suffix: str) -> bool:
        """Say whether the entry has a file that may be used, without waiting for its lock."""
        return self.path(suffix).exists() and not self._must_be_emptied()

    @contextlib.contextmanager
    def locked(self, timeout: float = -1) -> Iterator[None]:
        """Hold the entry during the block. Its files may be written, and relied on to stay, only then."""
        with self.holding(".lock", timeout):
            if self.fresh_token and self._must_be_emptied():
                self.empty()
                self.path(".fresh").write_text(self.fresh_token)
            yield

    @contextlib.contextmanager
    def holding(self, suffix: str, timeout: float = -1) -> Iterator[None]:
        """Hold one of the entry's locks. Where no lock can be made, nothing can be written, and reading needs none."""
        with contextlib.ExitStack() as stack:
            try:
                cache_folder(self.part).mkdir(parents=True, exist_ok=True)
                self.path(suffix).touch()  # The umask then decides who shares the lock.
                mode = self.path(suffix).stat().st_mode
                stack.enter_context(FileLock(self.path(suffix), timeout=timeout, mode=stat.S_IMODE(mode)))
            except Timeout:
                raise
            except OSError:
                pass
            yield

    def empty(self) -> None:
        """Delete the entry's files. Its empty lock files stay, since other processes may be waiting on them."""
        for path in cache_folder(self.part).iterdir():
            if _key_of(path) == self.key and path.suffix != ".lock":
                _delete(path)

    def remove(self, timeout: float = -1) -> None:
        with self.locked(timeout):
            self.empty()

    def _must_be_emptied(self) -> bool:
        if not self.fresh_token:
            return False
        marker = self.path(".fresh")
        return not marker.exists() or marker.read_text() != self.fresh_token


@contextlib.contextmanager
def optional_write() -> Iterator[None]:
    """Go on without the block's work in the cache, if that is full or read-only."""
    try:
        yield
    except (WriteError, OSError):
        _warn_of_unwritable(cache_folder())


@functools.cache
def _warn_of_unwritable(folder: Path) -> None:
    logger.warning("The cache {} is full or read-only, so new work isn't kept. FSCIL_CACHE moves it.", folder)


@contextlib.contextmanager
def empty_cache() -> Iterator[None]:
    """Use a scratch folder as the cache during the block, so that all work is really done and nothing is left."""
    with scratch_folder() as folder, environment(FSCIL_CACHE=str(folder)):
        yield


def new_fresh_token() -> str:
    return uuid.uuid4().hex


@contextlib.contextmanager
def keeping_data() -> Iterator[None]:
    """Keep `clear_part` away from the downloaded data sets during the block, by holding a scratch folder among them."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # The folder is absent or read-only, so nothing in it can be cleared.
            stack.enter_context(scratch_folder(cache_folder(DATA_PART)))
        yield


def clear_part(part: str) -> bool:
    """Delete all of a part that no running job needs, and return whether that was everything."""
    folder = cache_folder(part)
    if not folder.exists():
        return True
    if part == DATA_PART:
        if is_scratch_in_use(folder):
            return False
        shutil.rmtree(folder)
        return True

    remove_abandoned_scratch(folder)
    keys = {_key_of(path) for path in folder.iterdir() if path.suffix != ".lock"}
    all_cleared = True
    for key in filter(None, keys):
        try:
            CacheEntry(part, key).remove(_SECONDS_TO_WAIT_FOR_AN_ENTRY)
        except Timeout:
            all_cleared = False
    return all_cleared


def _key_of(path: Path) -> str | None:
    """Return the key of the entry that a file belongs to. Scratch folders belong to none."""
    if path.name.startswith(".fscil-"):
        return None
    return path.name.partition(".")[0]


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
