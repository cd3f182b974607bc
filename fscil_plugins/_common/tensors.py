"""Dictionaries of named tensors, and the safetensors files that hold them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .errors import FscilError
from .files import naming_write_errors, replacing

CHECKSUM_KEY = "checksum"

_HEADER_SIZE_BYTES = 8  # A file starts with the size of its JSON header.


def save_tensors(
    path: Path,
    tensors: Mapping[str, Tensor],
    metadata: Mapping[str, str] | None = None,
    before_replacing: Callable[[Path], None] | None = None,
) -> None:
    """Write a file atomically, with a checksum. Equal tensors and metadata give equal bytes.

    `before_replacing` gets the finished new file, while the old one is still in place.
    """
    contiguous = as_stored(tensors)
    with_checksum = {**(metadata or {}), CHECKSUM_KEY: checksum(contiguous, metadata or {})}
    with naming_write_errors(path), replacing(path) as scratch:
        try:
            safetensors.torch.save_file(contiguous, scratch, with_checksum)
        except safetensors.SafetensorError as error:
            raise OSError from error
        _sort_header(scratch)
        if before_replacing:
            before_replacing(scratch)


def as_stored(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return copies as a file would give them back: on the CPU, and without strides."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def _sort_header(path: Path) -> None:
    """safetensors writes the metadata in a random order. Sorting it keeps the header's length."""
    with path.open("rb+") as file:
        size = int.from_bytes(file.read(_HEADER_SIZE_BYTES), "little")
        header = json.dumps(json.loads(file.read(size)), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        file.seek(_HEADER_SIZE_BYTES)
        file.write(header.encode().ljust(size))


def checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    """Return the SHA-256 of tensors on the CPU and of their metadata. A checksum among the metadata doesn't count."""
    texts = {key: text for key, text in metadata.items() if key != CHECKSUM_KEY}
    digest = hashlib.sha256(json.dumps(texts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        if tensor.numel() > 0:
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def is_damaged(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bool:
    """Say whether a file's content contradicts its checksum, or the file has none."""
    return metadata.get(CHECKSUM_KEY) != checksum(tensors, metadata)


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


def metadata_of(path: Path) -> dict[str, str]:
    """Return a file's metadata without reading its tensors. What is no safetensors file has none."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (safetensors.SafetensorError, OSError):
        return {}


def one_tensor_of(path: Path, name: str) -> Tensor | None:
    """Return a tensor without reading the others, or None if the file lacks it or is no safetensors file."""
    try:
        with torch.device("cpu"), safetensors.safe_open(path, "pt") as file:
            return file.get_tensor(name).clone()
    except (safetensors.SafetensorError, OSError):
        return None


def load_if_whole(path: Path) -> dict[str, Tensor] | None:
    """Return a cached file's tensors, or None if the file is absent or damaged."""
    try:
        tensors, metadata = load_tensors(path)
    except FscilError:
        return None
    return None if is_damaged(tensors, metadata) else tensors


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename each tensor to `PREFIX.NAME`, so that several dictionaries fit in one."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def select_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors named `PREFIX.NAME`, by NAME. This undoes `add_prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
