"""What the observers that log figures share."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from fscil_plugins import Observer, hookimpl

_DIGEST_LENGTH = 8

# These entries of a session describe it, and are not metrics.
_NOT_METRICS = ("session", "classes")
_FIGURES_OF_AN_EPOCH = ("loss", "accuracy", "learning_rate")

# These entries of a config depend on the seeds, or are known only after the run.
_NOT_OF_THE_METHOD = ("seeds", "key", "edited_files", "tune")


def config_text(config: Mapping[str, Any]) -> str:
    """Return all that the runs of one method on one data set share."""
    return json.dumps({key: value for key, value in config.items() if key not in _NOT_OF_THE_METHOD}, sort_keys=True)


def short_digest(config: Mapping[str, Any]) -> str:
    return hashlib.sha256(config_text(config).encode()).hexdigest()[:_DIGEST_LENGTH]


class FigureLogger(Observer):
    """An observer that turns each epoch, each session and the result into figures by name."""

    def log(self, config: Mapping[str, Any], seed: int, figures: Mapping[str, float], step: int) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """End the runs that it has logged."""
        raise NotImplementedError

    def _log_group(
        self, config: Mapping[str, Any], seed: int, group: str, figures: Mapping[str, Any], step: int
    ) -> None:
        prefix = "validation-" if config["validate"] else ""  # They mustn't share a chart with test figures.
        named = {f"{prefix}{group}/{name}": value for name, value in figures.items() if value is not None}
        self.log(config, seed, named, step)

    @hookimpl
    def on_epoch(self, config: Mapping[str, Any], seed: int, epoch: Mapping[str, Any]) -> None:
        figures = {name: epoch[name] for name in _FIGURES_OF_AN_EPOCH}
        self._log_group(config, seed, f"training/{epoch['trainer']}/{epoch['stage']}", figures, epoch["epoch"])

    @hookimpl
    def on_session_end(self, config: Mapping[str, Any], seed: int, figures: Mapping[str, Any]) -> None:
        metrics = {name: value for name, value in figures.items() if name not in _NOT_METRICS}
        self._log_group(config, seed, "sessions", metrics, figures["session"])

    @hookimpl
    def on_result(self, result: Mapping[str, Any]) -> None:
        for run in result["runs"]:
            self._log_group(result["config"], run["seed"], "final", run["final"], step=0)
        self.close()
