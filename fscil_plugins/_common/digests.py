"""Digests, which identify files and values by their content."""

import hashlib
import json
from pathlib import Path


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
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest_of([(file.relative_to(folder).as_posix(), file_digest(file)) for file in files])
