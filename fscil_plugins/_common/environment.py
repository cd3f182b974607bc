"""Environment variables, and the cache folder that one of them moves."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def cache_folder(name: str = "") -> Path:
    """Return the cache's folder of this name, which may not exist yet. `FSCIL_CACHE` moves the whole cache."""
    root = os.environ.get("FSCIL_CACHE") or platformdirs.user_cache_dir("fscil")
    return Path(root).expanduser() / name


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the duration of a block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def shows_tracebacks() -> bool:
    """Say whether the user has asked, with `FSCIL_DEBUG`, to see where errors come from."""
    return bool(os.environ.get("FSCIL_DEBUG"))


# The command line sets this. A program's own arguments may hold anything, so no output folder keeps those.
typed_arguments: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("arguments", default=None)
