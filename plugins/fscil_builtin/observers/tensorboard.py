import hashlib
import importlib.util
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fscil_plugins import FscilError, Observer, hookimpl, option

_MAX_NAME_LENGTH = 80
_DIGEST_LENGTH = 8

# These entries of a session describe it, and are not metrics.
_NOT_METRICS = ("session", "classes")

_FIGURES_OF_AN_EPOCH = ("loss", "accuracy", "learning_rate")


def _folder_name(plugins: str, config_text: str) -> str:
    """Name a folder after the plugins, with a digest that tells different configurations of them apart."""
    readable_part = re.sub(r"[^\w,=-]", "_", plugins)[:_MAX_NAME_LENGTH]
    digest = hashlib.sha256(config_text.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{readable_part}-{digest}"


def _write_run(folder: Path, run: Mapping[str, Any], config_text: str, prefix: str) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder)) as writer:
        writer.add_text("config", f"    {config_text}")  # Markdown shows indented text verbatim.
        for session in run["sessions"]:
            for metric, value in session.items():
                if value is not None and metric not in _NOT_METRICS:
                    writer.add_scalar(f"{prefix}sessions/{metric}", value, session["session"])
        for metric, value in run["final"].items():
            writer.add_scalar(f"{prefix}final/{metric}", value)
        for trainer, curve in run.get("training", {}).items():
            for row in curve:
                for figure in _FIGURES_OF_AN_EPOCH:
                    if row[figure] is not None:
                        writer.add_scalar(
                            f"{prefix}training/{trainer}/{row['stage']}/{figure}", row[figure], row["epoch"]
                        )


class TensorBoard(Observer):
    """Writes each run's metrics by session, and its training curves, for TensorBoard.

    It needs the extra `tensorboard`.
    """

    folder: Path = option(Path("runs"), "TensorBoard's log directory.")

    def check_options(self) -> None:
        if not importlib.util.find_spec("tensorboard"):
            raise FscilError("This observer needs the extra `tensorboard`: pip install tensorboard")

    @hookimpl
    def on_result(self, result: Mapping[str, Any]) -> None:
        config = {key: value for key, value in result["config"].items() if key != "seeds"}
        config_text = json.dumps(config, sort_keys=True)
        folder = self.folder / _folder_name(config["plugins"], config_text)
        prefix = "validation-" if config.get("validate") else ""  # They mustn't share a chart with test figures.
        for run in result["runs"]:
            _write_run(folder / f"seed{run['seed']}", run, config_text, prefix)
