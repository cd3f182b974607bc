"""The earlier versions of a model file, which `fscil undo` brings back.

They lie in `.NAME.undo/` beside the file, as whole copies, so that undoing is exact for every classifier. Each is named
by its number and by the digest of the version that replaced it. So a copy only serves the file that it belongs
to, whether a writer was killed or the file was swapped for another. Callers must hold the file's lock.
"""

import shutil
from pathlib import Path

from ..._common.digests import file_digest
from ..._common.files import replacing

DEPTH = 10

_DIGEST_LENGTH = 16


def _folder_of(path: Path) -> Path:
    real_path = path.resolve()
    return real_path.with_name(f".{real_path.name}.undo")


def _all_copies(path: Path) -> list[Path]:
    return sorted(_folder_of(path).glob("[0-9]*-*.safetensors"))


def _ending_for(successor: Path) -> str:
    return f"-{file_digest(successor)[:_DIGEST_LENGTH]}.safetensors"


def earlier_versions(path: Path) -> list[Path]:
    """Return the copies that lead up to the file as it is now, the oldest first."""
    copies = _all_copies(path)
    ending = _ending_for(path) if copies else ""
    while copies and not copies[-1].name.endswith(ending):
        copies.pop()
    return copies


def keep_before_replacing(path: Path, successor: Path) -> None:
    """Copy the file into its history, unless its successor is the same."""
    ending = _ending_for(successor)
    if ending == _ending_for(path):
        return
    kept = earlier_versions(path)[-(DEPTH - 1) :]
    for copy in set(_all_copies(path)) - set(kept):
        copy.unlink()
    number = int(kept[-1].name.partition("-")[0]) + 1 if kept else 1
    with replacing(_folder_of(path) / f"{number:09}{ending}") as scratch:
        shutil.copyfile(path, scratch)
    shutil.copymode(path, _folder_of(path) / f"{number:09}{ending}")


def forget(path: Path) -> None:
    shutil.rmtree(_folder_of(path), ignore_errors=True)
