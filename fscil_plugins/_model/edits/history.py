"""The other versions of a model file, which `undo` and `redo` bring back.

They lie in `.NAME.undo/` beside the file, as whole copies, so that both are exact for every classifier. Each is named
by its number and by the digest of the version that replaced it. So a copy only serves the file that it belongs
to, whether a writer was killed or the file was swapped for another. Callers must hold the file's lock.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

import attrs
import numpy as np

from ..._common.digests import file_digest
from ..._common.files import replacing
from ..._common.tensors import one_tensor_of

DEPTH = 10

_DIGEST_LENGTH = 16


def _folder_of(path: Path) -> Path:
    real_path = path.resolve()
    return real_path.with_name(f".{real_path.name}.undo")


def _ending_for(successor: Path) -> str:
    return f"-{file_digest(successor)[:_DIGEST_LENGTH]}.safetensors"


@attrs.frozen
class Stack:
    """The copies whose names start with `prefix`."""

    prefix: str

    def all_copies(self, path: Path) -> list[Path]:
        return sorted(_folder_of(path).glob(f"{self.prefix}[0-9]*-*.safetensors"))

    def versions(self, path: Path) -> list[Path]:
        """Return the copies that lead up to the file as it is now. The last is one step away from it."""
        copies = self.all_copies(path)
        ending = _ending_for(path) if copies else ""
        while copies and not copies[-1].name.endswith(ending):
            copies.pop()
        return copies

    def keep(self, path: Path, successor: Path) -> None:
        """Put a copy of the file on top, before `successor` replaces it."""
        kept = self.versions(path)[-(DEPTH - 1) :]
        _discard(path, set(self.all_copies(path)) - set(kept))
        number = int(kept[-1].name.removeprefix(self.prefix).partition("-")[0]) + 1 if kept else 1
        copy = _folder_of(path) / f"{self.prefix}{number:09}{_ending_for(successor)}"
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
        shutil.copymode(path, copy)


EARLIER = Stack("")
UNDONE = Stack("undone-")


def keep_before_replacing(path: Path, successor: Path) -> None:
    """Copy the file into its history, unless its successor is the same. What was undone can then not be redone."""
    if _ending_for(successor) != _ending_for(path):
        EARLIER.keep(path, successor)
        _discard(path, set(UNDONE.all_copies(path)))


def marks_ever_learned(path: Path) -> np.ndarray:
    """Return the marks of the photos of all other versions, also of those whose copies have gone."""
    copies = [*EARLIER.all_copies(path), *UNDONE.all_copies(path)]
    return np.unique(np.concatenate([_noted_marks(path), *map(_marks_in, copies)]))


def forget(path: Path) -> None:
    if _folder_of(path).exists():
        shutil.rmtree(_folder_of(path))


def note_forgotten(path: Path, marks: Collection[int]) -> None:
    """Note photos that no copy may have, since a purge must still find them in the cache."""
    if marks:
        with replacing(_folder_of(path) / "forgotten") as scratch:
            np.union1d(_noted_marks(path), list(marks)).tofile(scratch)


def _discard(path: Path, copies: set[Path]) -> None:
    for copy in copies:
        note_forgotten(path, np.setdiff1d(_marks_in(copy), _marks_in(path)).tolist())
        copy.unlink()


def _noted_marks(path: Path) -> np.ndarray:
    note = _folder_of(path) / "forgotten"
    return np.fromfile(note, np.int64) if note.exists() else np.zeros(0, np.int64)


def _marks_in(file: Path) -> np.ndarray:
    if (marks := one_tensor_of(file, "table.marks")) is not None:
        return marks.numpy()
    pairs = one_tensor_of(file, "photos")  # That is where format 2 has them, beside the labels.
    return np.zeros(0, np.int64) if pairs is None else pairs[:, 0].numpy()
