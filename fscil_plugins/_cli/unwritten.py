"""Shows a result even if its files can't be written."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._common.errors import WriteError


@contextlib.contextmanager
def showing_unwritten(show: Callable[[Any], None]) -> Iterator[None]:
    try:
        yield
    except WriteError as error:
        if error.result:
            show(error.result)
        raise
