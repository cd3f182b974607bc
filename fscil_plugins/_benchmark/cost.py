"""Measures what a run costs: seconds by stage, peak memory, and the bytes of what it has learned."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import psutil
import torch

from .._common.errors import FscilError
from .._engine.engine import Engine
from .._plugins.kinds import Classifier
from .._plugins.member import Member

_SECONDS_BETWEEN_SAMPLES = 0.02
_STAGE_OF_HOOK = {"after_base": "learn", "on_session": "learn", "predict": "predict"}


class CostMeter:
    """Watches an engine at work. Its classifiers are timed one by one, since several jobs may share the engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._device = engine.hardware.device
        self._peak_memory = 0
        self._shared_seconds: dict[str, float] = {}
        self._classifier_seconds = {classifier: self._timed(classifier) for classifier in engine.classifiers}

    def _now(self) -> float:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return time.perf_counter()

    def _timed(self, classifier: Member[Classifier]) -> dict[str, float]:
        """Return the classifier's seconds by stage, which grow from now on with each call of a hook."""
        seconds: dict[str, float] = collections.defaultdict(float)
        started: list[tuple[str, float]] = []

        def before(hook: str, arguments: Mapping[str, object]) -> None:
            started.append((hook, self._now()))

        def after() -> None:
            hook, start = started.pop()
            if hook in _STAGE_OF_HOOK:
                seconds[_STAGE_OF_HOOK[hook]] += self._now() - start

        classifier.monitor(before, after)
        return seconds

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage that all the engine's classifiers share."""
        start = self._now()
        yield
        self._shared_seconds[name] = self._now() - start

    @contextlib.contextmanager
    def watching_memory(self) -> Iterator[None]:
        """Sample the process's memory during the block. The system's own peak would include earlier runs."""
        process = psutil.Process()
        has_ended = threading.Event()

        def sample() -> None:
            while True:
                self._peak_memory = max(self._peak_memory, process.memory_info().rss)
                if has_ended.wait(_SECONDS_BETWEEN_SAMPLES):
                    return

        if self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device)
        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        try:
            yield
        finally:
            has_ended.set()
            sampler.join()

    def cost_with(self, classifiers: Sequence[Member[Classifier]]) -> dict[str, Any]:
        """Return a run's `cost`, for a job that has these of the engine's classifiers."""
        seconds = dict(self._shared_seconds)
        for stage in dict.fromkeys(_STAGE_OF_HOOK.values()):
            seconds[stage] = sum(self._classifier_seconds[classifier][stage] for classifier in classifiers)
        on_cuda = self._device.type == "cuda"
        return {
            "seconds": {stage: round(value, 4) for stage, value in seconds.items()},
            "cached": self._cached_stages(),
            "peak_memory": self._peak_memory,
            "peak_gpu_memory": torch.cuda.max_memory_allocated(self._device) if on_cuda else None,
            "state_bytes": self._state_bytes(classifiers),
        }

    def _cached_stages(self) -> list[str]:
        """Return the stages whose seconds are too low, since some or all of their work was in the cache."""
        stages = []
        if any(network.branch.trainer and not network.trained_here for network in self._engine.networks):
            stages.append("train")
        if any(encoder.images_from_cache for encoder in self._engine.encoders):
            stages.append("encode")
        return stages

    def _state_bytes(self, classifiers: Sequence[Member[Classifier]]) -> int | None:
        """Return the size of all that was learned, or None if a classifier can't save it, as a benchmark allows."""
        states = [network.save_state() for network in self._engine.networks]
        try:
            states += [classifier.call("save_state") for classifier in classifiers]
            return sum(tensor.nbytes for state in states for tensor in state.values())
        except (FscilError, AttributeError):
            return None
