"""Dictionaries of named tensors, and the safetensors files that hold them."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .errors import FscilError
from .files import replacing


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write a file atomically. Views and transposes are copied, since the format has no strides."""
    contiguous = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    try:
        with replacing(path) as scratch:
            safetensors.torch.save_file(contiguous, scratch, metadata)
    except (safetensors.SafetensorError, OSError) as error:
        raise FscilError(f"Could not write {path}: {error}. Nothing was changed. Is the disk full?") from error


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a file's tensors, on the CPU, and its metadata."""
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    try:
        with torch.device("cpu"), safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            return tensors, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise FscilError(
            f"{path} is cut off, is damaged or is not a safetensors file ({error}). Get a whole copy."
        ) from error


def load_if_whole(path: Path) -> dict[str, Tensor] | None:
    """Return a cached file's tensors, or None if the file is absent or damaged."""
    try:
        tensors, _ = load_tensors(path)
    except FscilError:
        return None
    return tensors


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename each tensor to `PREFIX.NAME`, so that several dictionaries fit in one."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def select_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors named `PREFIX.NAME`, by NAME. This undoes `add_prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
