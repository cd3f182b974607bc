"""Runs a server's heavy work."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Worker:
    """One thread, which takes jobs in turn. So only one request's photos are in memory for it at a time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)

    def run(self, job: Callable[[], T]) -> Awaitable[T]:
        return asyncio.wrap_future(self._thread.submit(job))
