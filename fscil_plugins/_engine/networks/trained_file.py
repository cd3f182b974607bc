"""The file in which the cache keeps the result of one training."""

import json
from pathlib import Path
from typing import Any

import attrs
from torch import Tensor

from ..._common.errors import FscilError
from ..._common.tensors import is_damaged, load_tensors, save_tensors


@attrs.frozen(eq=False)
class TrainingResult:
    """What a trainer left.

    Attributes:
        state: the network's weights under "network.", and the trainer's learned state under "trainer.".
        curve: a row for each epoch, as results have them.
    """

    state: dict[str, Tensor]
    curve: list[dict[str, Any]]

    def write(self, file: Path) -> None:
        save_tensors(file, self.state, {"curve": json.dumps(self.curve)})

    @classmethod
    def read(cls, file: Path) -> "TrainingResult | None":
        """Return None if the file is absent or damaged."""
        try:
            state, metadata = load_tensors(file)
        except FscilError:
            return None
        return None if is_damaged(state, metadata) else cls(state, json.loads(metadata["curve"]))
