"""Takes back the edits of a model file, and makes them again. It needs neither the model's plugins nor its weights."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..._common.errors import FscilError, listing
from ..._common.files import naming_write_errors
from ..._engine.encoding.feature_store import erase_everywhere
from ..files import model_file
from ..table import NO_MARK, Table, digest_text
from . import history


def undo(path: str | os.PathLike[str]) -> str:
    """Put a model file back, byte for byte, as it was before its last edit. Return a sentence on what that edit did.

    An edit is a command that changed the file, or a `save` of a model that was loaded from it. The last ten are kept.
    """
    lacking = f"has no edit to undo. Only the last {history.DEPTH} are kept, in a folder beside it."
    after, before = _bring_back(Path(path), history.EARLIER, history.UNDONE, lacking)
    return f"Took back {_describe_edit(before, after)}."


def redo(path: str | os.PathLike[str]) -> str:
    """Take back the last `undo`, unless the file was edited since. Return a sentence on the edit that is back."""
    before, after = _bring_back(Path(path), history.UNDONE, history.EARLIER, "has no undone edit to make again.")
    return f"Brought back {_describe_edit(before, after)}."


def purge(path: str | os.PathLike[str]) -> str:
    """Leave a model file as it is, and delete its other versions. Return a sentence on what went.

    The features of the photos that it no longer has are erased from the cache too. No edit so far can then be undone.
    """
    path = Path(path)
    with _locked(path):
        gone = np.setdiff1d(history.marks_ever_learned(path), [*model_file.read_table(path).marks, NO_MARK])
        erase_everywhere([digest_text(mark) for mark in gone])
        history.forget(path)
    return f"Deleted the other versions of {path}, with all that was kept of {len(gone)} forgotten photos."


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    with model_file.lock(path):
        yield


def _bring_back(path: Path, source: history.Stack, target: history.Stack, lacking: str) -> tuple[Table, Table]:
    """Replace the file with the top of one stack, and put it on the other. Return its old table and its new one."""
    with _locked(path):
        versions = source.versions(path)
        if not versions:
            raise FscilError(f"{path} {lacking}")
        tables = model_file.read_table(path), model_file.read_table(versions[-1])
        with naming_write_errors(path):
            target.keep(path, versions[-1])
            versions[-1].replace(path.resolve())
    return tables


def _describe_edit(old_table: Table, new_table: Table) -> str:
    before, after = old_table.counts_by_name, new_table.counts_by_name
    gone = [name for name in before if name not in after]
    new = [name for name in after if name not in before]
    if len(gone) == len(new) == 1 and list(before.values()) == list(after.values()):
        return f"the change of {gone[0]} to {new[0]}"
    changes = {
        "adding": new,
        "removing": gone,
        "more photos for": [name for name in after if after[name] > before.get(name, after[name])],
        "fewer photos for": [name for name in after if after[name] < before.get(name, after[name])],
    }
    parts = [f"{what} {listing(names)}" for what, names in changes.items() if names]
    return ", and ".join(parts) or "an edit that left the classes as they were"
