"""Runs a task in this process."""

from collections.abc import Iterator, Sequence
from traceback import format_exception

import attrs

from .._benchmark.job import Job
from .._benchmark.run import make_result
from .._benchmark.sessions import run_seed
from .._common.errors import USER_ERRORS
from .._results.result import Result
from .cells import Task


@attrs.frozen
class Failure:
    """What a cell gives in place of a result if it raises an exception."""

    cause: str
    traceback: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        cause = str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
        return cls(cause, "".join(format_exception(error)))


# What an executor yields: each task as it ends, with one outcome per cell.
EndedTasks = Iterator[tuple[Task, Sequence[Result | Failure]]]


def run_locally(tasks: Sequence[Task]) -> EndedTasks:
    for task in tasks:
        yield task, run_together([cell.job for cell in task])


def run_together(jobs: Sequence[Job]) -> Sequence[Result | Failure]:
    """Run the jobs of one task. If they fail together, each runs again alone, so that only the faulty ones are lost."""
    try:
        seed_runs = run_seed(jobs, jobs[0].settings.seeds[0])
        return [make_result(job, [seed_run]) for job, seed_run in zip(jobs, seed_runs, strict=True)]
    except Exception as error:
        if len(jobs) == 1:
            return [Failure.of(error)]
    return [run_together([job])[0] for job in jobs]
