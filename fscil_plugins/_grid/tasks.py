"""Runs the cells of a task in this process, one after the other."""

import bisect
import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from traceback import format_exception

import attrs
import torch

from .._benchmark.job import Job
from .._benchmark.observing import Observing
from .._benchmark.run import make_result
from .._benchmark.sessions import Reusable, run_seed
from .._benchmark.split import Split
from .._common.errors import USER_ERRORS
from .._results.result import Result
from .cells import Cell, Task


@attrs.frozen
class Failure:
    """What a cell gives in place of a result if it raises an exception."""

    cause: str
    traceback: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        cause = str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
        return cls(cause, "".join(format_exception(error)))


# What an executor yields: each cell as it ends, with its outcome.
EndedCells = Iterator[tuple[Cell, Result | Failure]]


def run_locally(tasks: Sequence[Task], observing: Mapping[Job, Observing]) -> EndedCells:
    for task in tasks:
        yield from zip(task, run_in_turn([cell.job for cell in task], observing), strict=True)


def run_in_turn(jobs: Sequence[Job], observing: Mapping[Job, Observing]) -> Iterator[Result | Failure]:
    """Yield the outcome of each job of one task.

    Only one job's classifiers are in memory at a time. Of those that later jobs have too, the logits are kept, as far
    as the memory limit leaves room. Past that, a classifier is fitted again.
    """
    (seed,) = jobs[0].splits
    room = min(job.spare_bytes for job in jobs) // _bytes_of_logits(jobs[0].splits[seed])
    uses_left = collections.Counter(key for job in jobs for key in _keys_of(job))
    reusable = Reusable()
    for job in jobs:
        uses_left.subtract(_keys_of(job))
        wanted = [key for key in _keys_of(job) if uses_left[key] and key not in reusable.records]
        keep = sorted(wanted, key=lambda key: -uses_left[key])[: max(0, room - len(reusable.records))]
        outcome: Result | Failure
        try:
            outcome = make_result(job, [run_seed(job, seed, reusable, keep, observing.get(job))])
        except Exception as error:
            outcome = Failure.of(error)
        reusable.records = {key: record for key, record in reusable.records.items() if uses_left[key]}
        yield outcome


def _keys_of(job: Job) -> list[str]:
    return [classifier.learning_key for classifier in job.composition.classifiers]


def _bytes_of_logits(split: Split) -> int:
    """Return the size of one classifier's logits over all sessions."""
    labels = split.labels_of(split.test)
    sizes = itertools.accumulate(split.session_sizes)
    return torch.float32.itemsize * sum(classes * bisect.bisect_left(labels, classes) for classes in sizes)
