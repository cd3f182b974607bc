"""The order of the doctor's checks, and its findings."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import attrs

import fscil_registry as registry

from .._common import defaults
from .._common.errors import FscilError
from .._common.settings import SETTINGS
from .._engine.hardware import Hardware
from . import plugin_checks, product_checks, speed
from .machine import PACKAGE, facts_of
from .worker import Outcome, Worker

_KINDS_CHECKED = ("classifier", "aggregator", "wrapper", "trainer")

_PRODUCT_CHECKS = {
    "encoding": product_checks.encoding,
    "benchmark": product_checks.benchmark,
    "saving": product_checks.saving,
    "resuming": product_checks.resuming,
    "onnx-graph": product_checks.onnx_graph,
    "int8-graph": product_checks.int8_graph,
}
_CUDA_CHECKS = {"cuda-graphs": product_checks.cuda_graphs}
_MEASUREMENTS = {"encoding-speed": speed.encoding, "training-speed": speed.training}

# The device's check runs first, whichever others are asked for.
_DEVICE = "device"


@attrs.frozen
class Check:
    """One line of the report. `detail` is what it measured, or what went wrong."""

    name: str
    ok: bool
    detail: str
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    @classmethod
    def of(cls, name: str, outcome: Outcome) -> "Check":
        detail = outcome.error or str(outcome.value)
        return cls(name, not outcome.error, detail, outcome.warnings, round(outcome.seconds, 1))


class Examination:
    """One run of the doctor, whose findings grow as `checks` is read.

    Attributes:
        machine: the facts about the machine, which are known once the first check has been read.
    """

    def __init__(self, device: str, precision: str, only: Collection[str] = ()) -> None:
        self._device = SETTINGS["device"].parse(device)
        self._precision = SETTINGS["precision"].parse(precision)
        self._work = _plugin_checks() | _PRODUCT_CHECKS | _CUDA_CHECKS | _MEASUREMENTS
        for name in only:
            if name not in (_DEVICE, *self._work):
                raise FscilError(f"There is no check '{name}'. {registry.suggest(name, self._work)}")
        self._only = only
        self.machine: dict[str, Any] = {}
        self._done: list[Check] = []
        self._speed: dict[str, speed.Rates] = {}

    @property
    def failures(self) -> list[str]:
        return [check.name for check in self._done if not check.ok]

    def checks(self) -> Iterator[Check]:
        for check in self._run_checks():
            self._done.append(check)
            yield check

    def as_json(self) -> dict[str, Any]:
        return {
            "device": self._device,
            "precision": self._precision,
            "machine": self.machine,
            "checks": [attrs.asdict(check) for check in self._done],
            "speed": {name: rates.as_json() for name, rates in self._speed.items()},
        }

    def _run_checks(self) -> Iterator[Check]:
        with Worker() as worker:
            chosen = worker.run(Hardware.choose, self._device, self._precision)
            hardware: Hardware | None = chosen.value
            facts = worker.run(facts_of, hardware)
            self.machine = facts.value or {"error": facts.error}
            if hardware is None:
                yield Check.of(_DEVICE, chosen)
                return
            self._device, self._precision = hardware.name, hardware.precision
            yield Check(_DEVICE, not hardware.idle_card, hardware.idle_card or f"{hardware.name}, {hardware.precision}")

            for name, work in self._work.items():
                if (self._only and name not in self._only) or (name in _CUDA_CHECKS and hardware.name != "cuda"):
                    continue
                if name in _MEASUREMENTS:
                    worker.end_process()  # Any training before it has changed the process's allocator.
                outcome = worker.run(work, hardware)
                if isinstance(outcome.value, speed.Rates):
                    self._speed[name.removesuffix("-speed")] = outcome.value
                yield Check.of(name, outcome)


def _plugin_checks() -> dict[str, Callable[[Hardware], object]]:
    """The trainer that only loads has nothing to compare, and is part of the check "benchmark"."""
    entries = [entry for kind in _KINDS_CHECKED for entry in registry.entries([kind]) if entry.package == PACKAGE]
    names = [entry.name for entry in entries if entry.name != defaults.LOADING_TRAINER]
    return {name: functools.partial(plugin_checks.check_plugin, name) for name in names}
