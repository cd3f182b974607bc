"""Features on disk, by the content of their images."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..._common.cache import CacheEntry, optional_write
from ..._common.environment import cache_folder
from ..._common.files import naming_write_errors

_VECTOR_TYPE = "<f4"  # Little-endian float32.
_TABLE = "CREATE TABLE IF NOT EXISTS features (image TEXT PRIMARY KEY, checksum INTEGER, vector BLOB)"

# Only these errors come from a damaged file. The statements here are right, so the last means that its schema is not.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRIMARY_CODE_MASK = 0xFF  # The rest of an extended error code gives details.


class FeatureStore:
    """One SQLite file of feature vectors. There is one per network, preprocessing, device and precision.

    Each read or write is one transaction under the entry's lock, so that neither a kill nor `fscil cache clear` harms
    it. A process holds `turn_to_encode` while it encodes, so that no two processes encode the same image.
    """

    def __init__(self, entry: CacheEntry) -> None:
        self._entry = entry
        self._path = entry.path(".sqlite")

    @contextlib.contextmanager
    def turn_to_encode(self) -> Iterator[None]:
        """Keep other processes from encoding during the block.

        Whoever waits holds a second lock, so that a long job can't take turn after turn while a short one waits.
        """
        with contextlib.ExitStack() as stack:
            with self._entry.holding(".waiting.lock"):
                stack.enter_context(self._entry.holding(".encoding.lock"))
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

    def erase(self, digest_starts: Iterable[str]) -> None:
        """Remove the images whose digests start so, and overwrite their bytes. Unlike a write, this must succeed."""
        ranges = [(start, f"{start}g") for start in digest_starts]  # "g" follows every hexadecimal digit.
        condition = "FROM features WHERE image >= ? AND image < ?"
        if self._execute(f"SELECT image {condition}", ranges):
            with self._entry.locked(), naming_write_errors(self._path):
                try:
                    with contextlib.closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
                        connection.execute("BEGIN")
                        connection.executemany(f"DELETE {condition}", ranges)
                        connection.execute("COMMIT")
                        connection.execute("VACUUM")
                except sqlite3.DatabaseError as error:
                    raise OSError from error

    def clear(self) -> None:
        self._execute("DELETE FROM features", [()])

    def _execute(self, statement: str, parameters: Sequence[Sequence[object]]) -> list[tuple[str, int, bytes]]:
        """Run a statement once per row of parameters, and return all the rows that it finds. A failure finds none."""
        with self._entry.locked(), optional_write():
            if not self._path.exists():
                self._path.touch()  # SQLite would ignore the umask, which lets a group share the cache.
            try:
                return self._execute_in_one_transaction(statement, parameters)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                # Text that can't be decoded has no code.
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & _PRIMARY_CODE_MASK not in _DAMAGE:
                    raise OSError from error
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


def erase_everywhere(digest_starts: Sequence[str]) -> None:
    """Erase some images' features from the stores of all networks."""
    for file in cache_folder("features").glob("*.sqlite"):
        FeatureStore(CacheEntry("features", file.stem)).erase(digest_starts)
