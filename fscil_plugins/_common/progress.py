"""Shows how far long work has come: as a bar in a terminal or a notebook, and as occasional lines in a log."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

from loguru import logger

_SECONDS_BETWEEN_LINES = 30


class Pace:
    """Follows some work, and estimates how long its rest takes.

    The first step doesn't count towards that. It often pays for loading or compiling, or is a base session.
    """

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        self._first_done = 0
        self._first_time = 0.0

    def advance(self, steps: int) -> None:
        self.done += steps
        if not self._first_done:
            self._first_done, self._first_time = self.done, time.monotonic()

    def time_left(self) -> datetime.timedelta | None:
        """Return None until a second step has shown the pace, and at the end."""
        if not self._first_done < self.done < self.total:
            return None
        seconds_per_step = (time.monotonic() - self._first_time) / (self.done - self._first_done)
        return datetime.timedelta(seconds=round(seconds_per_step * (self.total - self.done)))


class ProgressLines:
    """Logs the share that is done and the time left. Work that ends before the first line is due logs nothing."""

    def __init__(self, description: str, total: int) -> None:
        self._description = description
        self._pace = Pace(total)
        self._last_line = time.monotonic()

    def advance(self, steps: int) -> None:
        pace = self._pace
        pace.advance(steps)
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES or not 0 < pace.done < pace.total:
            return
        self._last_line = now
        line = f"{self._description}: {pace.done / pace.total:.0%} done"
        if time_left := pace.time_left():
            line += f", and the rest takes about {time_left}"
        logger.info("{}", line)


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
