"""Features on disk, by the content of their images."""

import contextlib
import sqlite3
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from filelock import FileLock

from .._common.environment import cache_folder
from .._common.errors import FscilError

_VECTOR_TYPE = "<f4"  # Little-endian float32.
_BUSY_TIMEOUT_SECONDS = 600
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PRIMARY_CODE_MASK = 0xFF  # The rest of an extended error code gives details.


class FeatureStore:
    """One SQLite file of feature vectors. There is one per network, preprocessing and precision.

    Transactions keep the file whole under a kill. A process holds `lock` while it encodes, so that no two processes
    encode the same image.
    """

    def __init__(self, key: str) -> None:
        self._path = cache_folder("features") / f"{key}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self._path.with_suffix(".lock"))

    def read(self, digests: Iterable[str]) -> dict[str, np.ndarray]:
        """Return the vectors that the store has for these images, by digest."""
        rows = self._execute("SELECT * FROM features WHERE image = ?", ([digest] for digest in digests))
        return {digest: np.frombuffer(vector, _VECTOR_TYPE) for digest, vector in rows}

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        rows = ((digest, vector.astype(_VECTOR_TYPE).tobytes()) for digest, vector in vectors.items())
        self._execute("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)

    def _execute(self, statement: str, parameters: Iterable[Sequence[object]]) -> list[tuple[str, bytes]]:
        """Run a statement once per row of parameters, and return all the rows that it finds."""
        found = []
        try:
            connection = sqlite3.connect(self._path, timeout=_BUSY_TIMEOUT_SECONDS)
            with contextlib.closing(connection), connection:
                connection.execute("CREATE TABLE IF NOT EXISTS features (image TEXT PRIMARY KEY, vector BLOB)")
                for row in parameters:
                    found += connection.execute(statement, row).fetchall()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & _PRIMARY_CODE_MASK not in _DAMAGE_CODES:
                raise FscilError(f"The feature cache {self._path} failed: {error}. FSCIL_CACHE moves it.") from error
            self._path.unlink(missing_ok=True)  # Its images will be encoded again.
            return []
        return found
