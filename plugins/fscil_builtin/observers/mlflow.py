import importlib.util
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from fscil_plugins import FscilError, option

from ._logging import FigureLogger, short_digest

_SETTINGS = ("plugins", "dataset", "base", "ways", "shots", "sessions", "draw", "class_order", "validate", "precision")
_RARE_SETTINGS = ("novel_dataset", "validation_classes", "validation_dataset")  # These are logged where they are given.


def _as_key(name: str) -> str:
    """MLflow takes only some characters in the name of a metric or a parameter."""
    return re.sub(r"[^\w./ -]", "_", name)


class MLflow(FigureLogger):
    """Logs each seed as a run of MLflow, with its options, and its epochs and sessions as they come.

    It needs the extra `mlflow`. MLflow's telemetry is off, unless `MLFLOW_DISABLE_TELEMETRY` says otherwise.
    """

    file: Path = option(Path("mlflow.db"), "The local store. MLFLOW_TRACKING_URI names another, such as a server.")
    experiment: str = option("fscil", "The experiment that the runs go into.")

    _client: Any = attrs.field(default=None, init=False, repr=False)
    _run_ids: dict[int, str] = attrs.field(factory=dict, init=False, repr=False)

    def check_options(self) -> None:
        if not importlib.util.find_spec("mlflow"):
            raise FscilError("This observer needs the extra `mlflow`: pip install mlflow-skinny sqlalchemy alembic")

    def log(self, config: Mapping[str, Any], seed: int, figures: Mapping[str, float], step: int) -> None:
        if seed not in self._run_ids:
            self._run_ids[seed] = self._start_run(config, seed)
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        metrics = [Metric(_as_key(name), value, now, step) for name, value in figures.items()]
        self._client.log_batch(self._run_ids[seed], metrics=metrics)

    def close(self) -> None:
        while self._run_ids:
            self._client.set_terminated(self._run_ids.popitem()[1])

    def _start_run(self, config: Mapping[str, Any], seed: int) -> str:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.file}")
        found = self._client.get_experiment_by_name(self.experiment)
        experiment = found.experiment_id if found else self._client.create_experiment(self.experiment)
        name = f"{config['plugins']}, seed {seed}"
        run_id = self._client.create_run(experiment, run_name=name, tags={"method": short_digest(config)}).info.run_id

        choices = {name: config[name] for name in _SETTINGS} | {"seed": seed}
        choices |= {name: config[name] for name in _RARE_SETTINGS if config[name]}
        for member in config["members"]:
            choices |= {f"{member['alias']}.{name}": value for name, value in member["options"].items()}
        self._client.log_batch(run_id, params=[Param(_as_key(name), str(value)) for name, value in choices.items()])
        return run_id
