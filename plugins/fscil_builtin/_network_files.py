"""Reads checkpoints without running any code in them."""

import argparse
import collections
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fscil_plugins import FscilError


class _Ignored:
    """Stands in for an object that a script saved beside its weights, so that none of the object's own code runs."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


# Such objects are mostly paths, and accuracies as NumPy's numbers.
_IGNORED_CLASSES = (
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.dtype",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
)

# Training scripts store their settings beside the weights: DINO's as a Namespace, and MoBY's and Swin's as yacs nodes,
# which are read as plain dictionaries.
_SETTINGS_CLASSES: list[Any] = [argparse.Namespace, (collections.OrderedDict, "yacs.config.CfgNode")]
_SETTINGS_CLASSES += [(_Ignored, name) for name in _IGNORED_CLASSES]


def read_checkpoint(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix == ".safetensors":
            checkpoint: Any = safetensors.torch.load_file(path)
        else:
            checkpoint = _load_without_objects(path)
    except Exception as error:
        raise FscilError(
            f"{path} is damaged, or holds more than tensors and could run code ({type(error).__name__}). Get it again, "
            "or save its state dict alone."
        ) from error
    if not isinstance(checkpoint, Mapping):
        raise FscilError(f"{path} holds no state dict.")
    return checkpoint


def _load_without_objects(path: Path) -> Any:
    """torch lists the other classes in a file of its present format, such as Hydra's. It refuses `os` and `sys`."""
    with torch.serialization.safe_globals(_SETTINGS_CLASSES):
        others = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        stand_ins: list[Any] = [(_Ignored, name) for name in others]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
