"""Runs one task: cells that share their fitted classifiers."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._benchmark import finish, run_seed
from .._errors import EXPECTED
from .._job import Job
from .cells import Cell

Answer = dict[str, Any] | str  # A cell's result, or the cause of its failure.
Finished = Iterator[tuple[Sequence[Cell], list[Answer]]]


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, EXPECTED) else f"{type(error).__name__}: {error}"


def run_task(jobs: Sequence[Job]) -> list[Answer]:
    """If jobs fail together, each runs again alone, so that only those with the fault are lost."""
    try:
        outcomes = run_seed(jobs, jobs[0].settings.seeds[0])
        return [dict(finish(job, [outcome])) for job, outcome in zip(jobs, outcomes, strict=True)]
    except Exception as error:
        return [cause_of(error)] if len(jobs) == 1 else [run_task([job])[0] for job in jobs]


def run_locally(tasks: Sequence[Sequence[Cell]]) -> Finished:
    for task in tasks:
        yield task, run_task([cell.job for cell in task])
