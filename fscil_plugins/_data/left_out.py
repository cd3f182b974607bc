"""Tells of files that are left out of a data set: in the log at once, and in the notes of whoever opens the data."""

import contextlib
import contextvars
from collections.abc import Iterator

from loguru import logger

_MOST_NOTES = 5

_notes: contextvars.ContextVar[list[str]] = contextvars.ContextVar("notes")


def tell_of_left_out(message: str) -> None:
    logger.warning("{}", message)
    _notes.get([]).append(message)


@contextlib.contextmanager
def noting_left_out() -> Iterator[list[str]]:
    """Yield a list, which has a note on each thing that the block left out once it has ended."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"Files are left out in {len(notes) - _MOST_NOTES} more places."]
