"""Shows a run to its observers: each epoch and each session as it ends, and then the result."""

import collections
import copy
from collections.abc import Mapping
from typing import Any

from loguru import logger

from .._common.errors import FscilError
from .._common.randomness import restoring_global_generators
from .._results.result import Result
from .job import Job


class Observing:
    """The observers of one job. They get each epoch and session once, also if it was cached or ran elsewhere."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._observers = list(job.composition.observers)
        self._config = job.as_json() if self._observers else {}
        self._shown: collections.Counter[tuple[int, str | None]] = collections.Counter()
        self._failed: set[tuple[str, str]] = set()

    def epoch(self, seed: int, trainer: str, row: Mapping[str, Any]) -> None:
        self._shown[seed, trainer] += 1
        self._call("on_epoch", config=self._config, seed=seed, epoch={"trainer": trainer, **row})

    def session(self, seed: int, figures: Mapping[str, Any]) -> None:
        self._shown[seed, None] += 1
        self._call("on_session_end", config=self._config, seed=seed, figures=figures)

    def other_epochs(self, seed: int, curves: Mapping[str, list[dict[str, Any]]]) -> None:
        """Show those epochs of a training that weren't shown as they ended."""
        for trainer, rows in curves.items():
            for row in rows[self._shown[seed, trainer] :]:
                self.epoch(seed, trainer, row)

    def result(self, result: Result) -> None:
        for run in result["runs"]:
            self.other_epochs(run["seed"], run["training"])
            for figures in run["sessions"][self._shown[run["seed"], None] :]:
                self.session(run["seed"], figures)
        self._call("on_result", result=dict(result))

    def _call(self, hook: str, **arguments: object) -> None:
        """An observer changes nothing, so neither its failure nor its random numbers may touch the run."""
        for observer in self._observers:
            if observer.implements(hook) and (observer.alias, hook) not in self._failed:
                try:
                    with restoring_global_generators(self._job.hardware.device):
                        observer.call(hook, **copy.deepcopy(arguments))
                except FscilError as error:
                    self._failed.add((observer.alias, hook))
                    logger.warning("{}", error)
