"""Takes back the last edit of a model file. It needs neither the model's plugins nor its weights."""

import json
import os
from pathlib import Path

from ..._common.errors import FscilError, listing
from ..files import model_file
from . import history


def undo(path: str | os.PathLike[str]) -> str:
    """Put a model file back, byte for byte, as it was before its last edit. Return a sentence on what that edit did.

    An edit is a command that changed the file, or a `save` of a model that was loaded from it. The last ten are kept.
    """
    path = Path(path)
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    with model_file.lock(path):
        versions = history.earlier_versions(path)
        if not versions:
            raise FscilError(
                f"{path} has no edit to undo. Only the last {history.DEPTH} are kept, in a folder beside it."
            )
        edit = _describe_edit(_counts_in(versions[-1]), _counts_in(path))
        versions[-1].replace(path.resolve())
    return edit


def _counts_in(path: Path) -> dict[str, int]:
    _, metadata = model_file.read_whole(path)
    return dict(zip(json.loads(metadata["classes"]), json.loads(metadata["model"])["counts"], strict=True))


def _describe_edit(before: dict[str, int], after: dict[str, int]) -> str:
    gone = [name for name in before if name not in after]
    new = [name for name in after if name not in before]
    if len(gone) == len(new) == 1 and list(before.values()) == list(after.values()):
        return f"Took back the change of {gone[0]} to {new[0]}."
    changes = {
        "adding": new,
        "removing": gone,
        "more shots for": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    parts = [f"{what} {listing(names)}" for what, names in changes.items() if names]
    return f"Took back {', and '.join(parts) or 'an edit that left the classes as they were'}."
