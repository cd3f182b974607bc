"""Named tensors in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ._errors import FscilError
from ._files import replacing


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write atomically. Views and transposes are copied, since the format has no strides."""
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    try:
        with replacing(path) as scratch:
            safetensors.torch.save_file(plain, scratch, metadata)
    except (safetensors.SafetensorError, OSError) as error:
        raise FscilError(f"Could not write {path}: {error}. Nothing was changed. Is the disk full?") from error


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors, on the CPU, and its metadata."""
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    try:
        with torch.device("cpu"), safetensors.safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise FscilError(f"{path} is cut off, damaged or no safetensors file ({error}). Get a whole copy.") from error


def load_if_whole(path: Path) -> dict[str, Tensor] | None:
    """A cached file's tensors, or None where the work has to be done again."""
    try:
        return load_tensors(path)[0]
    except FscilError:
        return None


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
