"""Features on disk by image content: one SQLite file for each network, preprocessing and precision."""

import contextlib
import sqlite3
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from filelock import FileLock

from .._errors import FscilError
from .._files import cache_folder

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class FeatureStore:
    """Transactions keep the file whole under a kill. Holding `lock` while encoding keeps two processes from both
    encoding one image."""

    def __init__(self, key: str) -> None:
        self._path = cache_folder("features") / f"{key}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self._path.with_suffix(".lock"))

    def _execute(self, statement: str, rows: Iterable[Sequence[object]]) -> list[tuple[str, bytes]]:
        """Run a statement once for each row of parameters, in one transaction."""
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=600)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS features (image TEXT PRIMARY KEY, vector BLOB)")
                return [found for row in rows for found in database.execute(statement, row)]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGED:
                raise FscilError(f"The feature cache {self._path} failed: {error}. FSCIL_CACHE moves it.") from error
            self._path.unlink(missing_ok=True)  # What it held is encoded again.
            return []

    def read(self, digests: Iterable[str]) -> dict[str, np.ndarray]:
        rows = self._execute("SELECT * FROM features WHERE image = ?", ([digest] for digest in digests))
        return {digest: np.frombuffer(vector, "<f4") for digest, vector in rows}

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        rows = ((digest, vector.astype("<f4").tobytes()) for digest, vector in vectors.items())
        self._execute("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
