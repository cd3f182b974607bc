"""What the backbones that `transformers` builds have in common."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from fscil_plugins import FscilError, Pin, TextBackbone, Weights, option

from ._hf_files import HubFolder, ModelFolder
from ._hf_text import load_text_tower, tokenizer_files
from ._weights_files import PINS


class TransformersBackbone(TextBackbone):
    """The base class of `hf` and `siglip2`."""

    weights: Path | None = option(
        None,
        "A local folder of the model, which replaces the download. It may be relative to a config file.",
        recipe=False,
    )

    def folder_of(self, name: str) -> ModelFolder:
        """Find the model of this name, or in this folder."""
        if importlib.util.find_spec("transformers") is None:
            raise FscilError(
                "This backbone needs transformers, which is in the extra hf: pip install transformers sentencepiece"
            )
        if self.weights:
            return ModelFolder(self.weights, str(self.weights))
        if Path(name).exists() or name.startswith((".", "/", "~")):
            return ModelFolder(Path(name), name)
        if self.saved_pin:  # A saved model checks all its files by itself.
            return HubFolder(name, Pin(self.saved_pin.revision))
        return HubFolder(name, PINS.get(name, Pin()))

    def text_files(self, weights: Weights) -> Sequence[Path]:
        return tokenizer_files(weights)

    def build_text(self, weights: Weights, device: torch.device) -> Callable[[Sequence[str]], Tensor]:
        with quiet_transformers():
            return load_text_tower(weights, device)


@contextlib.contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the library's progress bars and its reports on keys, since the keys that matter are checked here."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
