"""Reads text files, and writes files atomically: a file is either whole or absent."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from .errors import FscilError

# A scratch file is named `.NAME.TOKEN.partial`. NAME is cut, since file systems limit the length of a name.
_LONGEST_NAME = 100
_TOKEN_LENGTH = 12


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    token = uuid.uuid4().hex[:_TOKEN_LENGTH]
    scratch = path.with_name(f".{path.name[:_LONGEST_NAME]}.{token}.partial")
    try:
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.chmod(usual_mode)  # safetensors makes the files that it writes private.
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(path: Path) -> None:
    """Delete what killed writers of `path` left behind. The caller must be sure that nobody is writing it now."""
    path = path.resolve()
    any_token = "?" * _TOKEN_LENGTH
    for scratch in path.parent.glob(f".{glob.escape(path.name[:_LONGEST_NAME])}.{any_token}.partial"):
        scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FscilError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
