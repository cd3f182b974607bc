"""Stops a plugin from importing a module that was edited after its fingerprint was taken.

A module that is imported inside a function is read only when that function runs, which can be hours into a job. The
work of the new code would then be kept under the fingerprint of the old.
"""

import contextlib
import contextvars
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from .._common.errors import FscilError
from .sources import read_file

# The modules that weren't imported yet when a fingerprint was taken, by name: the file of each, and its text then.
LateImports = Mapping[str, tuple[Path, bytes]]

_expected: contextvars.ContextVar[LateImports | None] = contextvars.ContextVar("expected", default=None)


class _Guard:
    """A finder that finds nothing. Python asks it before each first import of a module."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        expected = _expected.get() or {}
        if name not in expected:
            return
        file, text = expected[name]
        if read_file(file) != text:
            raise FscilError(f"{file} was edited after the job started, and is only imported now. Run the job again.")


@contextlib.contextmanager
def guarding(late_imports: LateImports) -> Iterator[None]:
    """During the block, refuse to import any of these modules if it has changed."""
    if not late_imports:
        yield
        return
    if sys.meta_path[0] is not _Guard:
        sys.meta_path.insert(0, _Guard)
    token = _expected.set(late_imports)
    try:
        yield
    finally:
        _expected.reset(token)
