import hashlib
import importlib.util
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fscil_plugins import FscilError, Observer, hookimpl, option


class TensorBoard(Observer):
    """Writes each run's metrics by session for TensorBoard. Needs the extra `tensorboard`."""

    folder: Path = option(Path("runs"), "TensorBoard's log directory.")

    def check_options(self) -> None:
        if not importlib.util.find_spec("tensorboard"):
            raise FscilError("This observer needs the extra `tensorboard`: pip install tensorboard")

    @hookimpl
    def on_result(self, result: Mapping[str, Any]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        config = {key: value for key, value in result["config"].items() if key != "seeds"}
        text = json.dumps(config, sort_keys=True)
        name = re.sub(r"[^\w,=-]", "_", config["plugins"])[:80] + "-" + hashlib.sha256(text.encode()).hexdigest()[:8]
        for run in result["runs"]:
            with SummaryWriter(str(self.folder / name / f"seed{run['seed']}")) as writer:
                writer.add_text("config", f"    {text}")  # Indented, so that Markdown shows it as it is.
                for session in run["sessions"]:
                    for key, value in session.items():
                        if value is not None and key not in ("session", "classes"):
                            writer.add_scalar(f"sessions/{key}", value, session["session"])
                for key, value in run["final"].items():
                    writer.add_scalar(f"final/{key}", value)
