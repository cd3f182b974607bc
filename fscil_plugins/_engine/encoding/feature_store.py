"""Features on disk, by the content of their images."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from filelock import FileLock

from ..._common.cache import CacheEntry
from ..._common.errors import FscilError

_VECTOR_TYPE = "<f4"  # Little-endian float32.
_TABLE = "CREATE TABLE IF NOT EXISTS features (image TEXT PRIMARY KEY, checksum INTEGER, vector BLOB)"

# These errors come from the machine. Any other comes from a damaged file.
_FAULTS_OF_THE_MACHINE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
)
_PRIMARY_CODE_MASK = 0xFF  # The rest of an extended error code gives details.


class FeatureStore:
    """One SQLite file of feature vectors. There is one per network, preprocessing, device and precision.

    Each read or write is one transaction under the entry's lock, so that neither a kill nor `fscil cache clear` harms
    it. A process holds `turn_to_encode` while it encodes, so that no two processes encode the same image.
    """

    def __init__(self, entry: CacheEntry) -> None:
        self._entry = entry
        self._path = entry.path(".sqlite")
        self._path.parent.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def turn_to_encode(self) -> Iterator[None]:
        """Keep other processes from encoding during the block.

        Whoever waits holds a second lock, so that a long job can't take turn after turn while a short one waits.
        """
        with contextlib.ExitStack() as stack:
            with FileLock(self._entry.path(".waiting.lock")):
                stack.enter_context(FileLock(self._entry.path(".encoding.lock")))
            yield

    def read(self, digests: Iterable[str]) -> dict[str, np.ndarray]:
        """Return the vectors that the store has whole for these images, by digest."""
        statement = "SELECT image, checksum, vector FROM features WHERE image = ?"
        rows = self._execute(statement, [[digest] for digest in digests])
        return {
            digest: np.frombuffer(vector, _VECTOR_TYPE)
            for digest, checksum, vector in rows
            if isinstance(vector, bytes) and zlib.crc32(vector) == checksum
        }

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        as_bytes = {digest: vector.astype(_VECTOR_TYPE).tobytes() for digest, vector in vectors.items()}
        rows = [(digest, zlib.crc32(vector), vector) for digest, vector in as_bytes.items()]
        self._execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    def clear(self) -> None:
        with self._entry.locked():
            self._path.unlink(missing_ok=True)

    def _execute(self, statement: str, parameters: Sequence[Sequence[object]]) -> list[tuple[str, int, bytes]]:
        """Run a statement once per row of parameters, and return all the rows that it finds."""
        with self._entry.locked():
            try:
                return self._execute_in_one_transaction(statement, parameters)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK in _FAULTS_OF_THE_MACHINE:
                    message = f"The feature cache {self._path} failed: {error}. FSCIL_CACHE moves it."
                    raise FscilError(message) from error
                self._path.unlink(missing_ok=True)  # Its images will be encoded again.
                return []

    def _execute_in_one_transaction(
        self, statement: str, parameters: Sequence[Sequence[object]]
    ) -> list[tuple[str, int, bytes]]:
        found = []
        connection = sqlite3.connect(self._path)
        with contextlib.closing(connection), connection:
            connection.execute("BEGIN")  # Python begins none for a SELECT, and each would lock the file anew.
            connection.execute(_TABLE)
            for row in parameters:
                found += connection.execute(statement, row).fetchall()
        return found
