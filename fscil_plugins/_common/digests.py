"""Digests, which identify files and values by their content."""

import hashlib
import json
from pathlib import Path

from .files import files_under


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*values: object) -> str:
    """Return 32 hexadecimal digits that change whenever any of these JSON values does."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def folder_digest(folder: Path) -> str:
    """Return a digest of the names and the content of all files under a folder."""
    return digest_of([(file.relative_to(folder).as_posix(), file_digest(file)) for file in files_under(folder)])


def stamp_of(path: Path) -> str:
    """Return a digest that changes whenever a file, or any file under a folder, is written. It reads no content."""
    files = [path] if path.is_file() else files_under(path)
    statuses = {file: file.stat() for file in files}
    return digest_of([(file, status.st_mtime_ns, status.st_size) for file, status in statuses.items()])
