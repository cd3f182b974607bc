import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from fscil_plugins import FscilError, option

from ._logging import FigureLogger, config_text, short_digest

_MAX_NAME_LENGTH = 80


class TensorBoard(FigureLogger):
    """Writes each epoch's and each session's figures for TensorBoard, as they come.

    It needs the extra `tensorboard`.
    """

    folder: Path = option(Path("runs"), "TensorBoard's log directory.")

    _writers: dict[int, Any] = attrs.field(factory=dict, init=False, repr=False)

    def check_options(self) -> None:
        if not importlib.util.find_spec("tensorboard"):
            raise FscilError("This observer needs the extra `tensorboard`: pip install tensorboard")

    def log(self, config: Mapping[str, Any], seed: int, figures: Mapping[str, float], step: int) -> None:
        if seed not in self._writers:
            from torch.utils.tensorboard import SummaryWriter

            name = re.sub(r"[^\w,=-]", "_", config["plugins"])[:_MAX_NAME_LENGTH]
            self._writers[seed] = SummaryWriter(str(self.folder / f"{name}-{short_digest(config)}" / f"seed{seed}"))
            self._writers[seed].add_text("config", f"    {config_text(config)}")  # Markdown shows indented text as is.
        for name, value in figures.items():
            self._writers[seed].add_scalar(name, value, step)
        self._writers[seed].flush()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()
