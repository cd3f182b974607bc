"""Measures what a run costs: seconds by stage, peak memory, and the bytes of what it has learned."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import psutil
import torch

from .._common.errors import FscilError
from .._plugins.kinds import Classifier
from .._plugins.member import Member

_SECONDS_BETWEEN_SAMPLES = 0.02
_STAGE_OF_HOOK = {"after_base": "learn", "on_session": "learn", "add_names": "learn", "predict": "predict"}


def now(device: torch.device) -> float:
    """Return the time in seconds, once the device has finished its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed(classifier: Member[Classifier], device: torch.device) -> dict[str, float]:
    """Return the classifier's seconds by stage, which grow from now on with each call of a hook."""
    seconds = dict.fromkeys(_STAGE_OF_HOOK.values(), 0.0)
    started: list[tuple[str, float]] = []

    def before(hook: str, arguments: Mapping[str, object]) -> None:
        started.append((hook, now(device)))

    def after() -> None:
        hook, start = started.pop()
        if hook in _STAGE_OF_HOOK:
            seconds[_STAGE_OF_HOOK[hook]] += now(device) - start

    classifier.monitor(before, after)
    return seconds


@contextlib.contextmanager
def watching_memory(device: torch.device) -> Iterator[dict[str, Any]]:
    """Yield the peaks of the block, which are known when it ends. The system's own would include earlier runs."""
    peaks: dict[str, Any] = {"peak_memory": 0, "peak_gpu_memory": None}
    process = psutil.Process()
    has_ended = threading.Event()

    def sample() -> None:
        while True:
            peaks["peak_memory"] = max(peaks["peak_memory"], process.memory_info().rss)
            if has_ended.wait(_SECONDS_BETWEEN_SAMPLES):
                return

    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield peaks
    finally:
        has_ended.set()
        sampler.join()
    if device.type == "cuda":
        peaks["peak_gpu_memory"] = torch.cuda.max_memory_allocated(device)


def state_bytes(classifier: Member[Classifier]) -> int | None:
    """Return the size of what a classifier has learned, or None if it can't save that, as a benchmark allows."""
    try:
        return sum(tensor.nbytes for tensor in classifier.call("save_state").values())
    except (FscilError, AttributeError):
        return None
