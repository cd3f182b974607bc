"""Finds a file of pretrained weights, and reads it without running any code from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from loguru import logger

from fscil_plugins import FscilError

_HUGGING_FACE_FILE = "model.safetensors"


def locate(user_file: Path | None, location: str) -> tuple[Path, str]:
    """Return the weights file and a description of its source. The user's file overrides the usual location."""
    if user_file is None:
        return fetch(location), location
    if not user_file.is_file():
        raise FscilError(f"There is no weights file {user_file}.")
    return user_file, str(user_file)


def fetch(location: str) -> Path:
    """Return the local copy of a URL or of a Hugging Face repository's weights, and download it if there is none."""
    is_url = "://" in location
    try:
        if is_url:
            return _fetch_url(location)
        return _fetch_from_hugging_face(location)
    except Exception as error:
        address = location if is_url else f"https://huggingface.co/{location}"
        raise FscilError(
            f"Could not download the weights {location} ({type(error).__name__}). Check the connection, or get the "
            f"file from {address} and pass it to the backbone with --set ALIAS.weights=FILE."
        ) from error


def _fetch_url(url: str) -> Path:
    file_name = url.rpartition("/")[2]
    path = Path(torch.hub.get_dir(), "checkpoints", file_name)
    if not path.exists():
        logger.info("Downloading {}", url)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path


def _fetch_from_hugging_face(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, _HUGGING_FACE_FILE)
    if isinstance(cached, str):
        return Path(cached)
    logger.info("Downloading {} from Hugging Face", repository)
    return Path(hf_hub_download(repository, _HUGGING_FACE_FILE))


def read_checkpoint(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix == ".safetensors":
            checkpoint: Any = safetensors.torch.load_file(path)
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise FscilError(
            f"{path} is damaged, or holds more than tensors and could run code ({type(error).__name__}). Get it again, "
            "or save its state dict alone."
        ) from error
    if not isinstance(checkpoint, Mapping):
        raise FscilError(f"{path} holds no state dict.")
    return checkpoint
