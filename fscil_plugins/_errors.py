"""The one exception that users are meant to see, and helpers for its messages."""

from collections.abc import Iterable

from fscil_registry import RegistryError


class FscilError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


EXPECTED = (FscilError, RegistryError, OSError)


def listing(names: Iterable[object], most: int = 10) -> str:
    """Names joined for a message, cut after `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
