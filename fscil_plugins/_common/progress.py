"""Shows how far long work has come: as a bar in a terminal or a notebook, and as occasional lines in a log."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

from loguru import logger

_SECONDS_BETWEEN_LINES = 30


class ProgressLines:
    """Logs the share that is done and the time left. Work that ends before the first line is due logs nothing."""

    def __init__(self, description: str, total: int) -> None:
        self._description = description
        self._total = total
        self._done = 0
        self._started = self._last_line = time.monotonic()

    def advance(self, steps: int) -> None:
        self._done += steps
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES or not 0 < self._done < self._total:
            return
        self._last_line = now
        seconds_left = (now - self._started) * (self._total - self._done) / self._done
        time_left = datetime.timedelta(seconds=round(seconds_left))
        logger.info("{}: {:.0%} done, {} left", self._description, self._done / self._total, time_left)


@contextlib.contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show progress during the block, and yield a function that advances it by a number of steps."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield ProgressLines(description, total).advance
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)
