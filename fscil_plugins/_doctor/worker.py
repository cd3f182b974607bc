"""Runs each check in a process apart from the command's, so that no failure stops the others.

A fault in a kernel may kill its process, or spoil the device for the rest of it. And some cards take only one process
at a time, so the command's own never starts CUDA.
"""

import contextlib
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import attrs
import torch
from loguru import logger

from .._common.cache import empty_cache
from .._common.errors import FscilError
from .._engine.cards import failure_of_a_kernel

_MOST_CHARACTERS_OF_AN_ERROR = 600


@attrs.frozen
class Outcome:
    """How some work ended.

    Attributes:
        value: what it returned.
        error: what it raised and where, or "" if it succeeded.
        warnings: what fscil warned of meanwhile.
        spoiled_its_process: whether the next work needs a new one.
    """

    value: Any = None
    error: str = ""
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    spoiled_its_process: bool = False


class Worker(contextlib.AbstractContextManager["Worker"]):
    """One process at a time, which is replaced when need be."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def run(self, function: Callable[..., object], *arguments: object) -> Outcome:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_process)
        try:
            outcome = self._pool.submit(_outcome_of, function, *arguments).result()
        except BrokenProcessPool:
            outcome = Outcome(error="Its process died, as from a crash or a lack of memory.", spoiled_its_process=True)
        if outcome.spoiled_its_process:
            self.end_process()
        return outcome

    def end_process(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def __exit__(self, *exception: object) -> None:
        self.end_process()


def _prepare_process() -> None:
    logger.remove()
    multiprocessing.set_start_method(None, force=True)  # A `DataLoader` starts its workers as it does in a script.


def _outcome_of(function: Callable[..., object], *arguments: object) -> Outcome:
    logged: list[str] = []
    sink = logger.add(lambda line: logged.append(line.strip()), level="WARNING", format="{message}")
    started = time.monotonic()
    value, error = None, ""
    try:
        with empty_cache(), contextlib.redirect_stdout(sys.stderr):  # Standard output is the report's.
            value = function(*arguments)
    except Exception as raised:
        error = _described(raised)
    logger.remove(sink)
    is_spoiled = bool(error) and torch.cuda.is_available() and failure_of_a_kernel() is not None
    return Outcome(value, error, tuple(dict.fromkeys(logged)), time.monotonic() - started, is_spoiled)


def _described(error: BaseException) -> str:
    """Return an error on one line. Unless it is one of ours alone, that names the last of our lines that it passed."""
    text = " ".join(str(error).split())[:_MOST_CHARACTERS_OF_AN_ERROR]
    if isinstance(error, FscilError) and not error.__cause__:
        return text
    first = error
    while first.__cause__:
        first = first.__cause__
    frames = traceback.extract_tb(error.__traceback__) + traceback.extract_tb(first.__traceback__)
    ours = [frame for frame in frames if {"fscil_plugins", "fscil_builtin"} & set(Path(frame.filename).parts)][-1]
    return f"{type(first).__name__} at {Path(ours.filename).name}:{ours.lineno}: {text}"
