"""Finds pretrained weights, and loads them strictly."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import safetensors.torch
import torch
from loguru import logger
from torch import Tensor, nn

from fscil_plugins import FscilError

State = dict[str, Tensor]


@attrs.frozen
class Layout:
    """How a maker's checkpoint holds the backbone.

    Attributes:
        wrappers: keys under which the weights may be nested.
        prefix: if any key starts with it, only those keys are kept, without it.
        drop: the starts of keys that are no part of the backbone.
        convert: renames keys to timm's.
    """

    wrappers: Sequence[str] = ("state_dict", "model")
    prefix: str = ""
    drop: tuple[str, ...] = ()
    convert: Callable[[State], State] = dict


def fetch(location: str) -> Path:
    """The local copy of a URL, or of a Hugging Face repository's `model.safetensors`."""
    try:
        if "://" in location:
            path = Path(torch.hub.get_dir(), "checkpoints", location.rpartition("/")[2])
            if not path.exists():
                logger.info("Downloading {}", location)
                os.makedirs(path.parent, exist_ok=True)
                torch.hub.download_url_to_file(location, str(path))
            return path
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(location, "model.safetensors"), str):
            return Path(cached)
        logger.info("Downloading {} from Hugging Face", location)
        return Path(hf_hub_download(location, "model.safetensors"))
    except Exception as error:
        place = location if "://" in location else f"https://huggingface.co/{location}"
        raise FscilError(
            f"Could not download the weights {location} ({type(error).__name__}). Check the connection, or get the "
            f"file from {place} and give it as the backbone's option, --set ALIAS.weights=FILE."
        ) from error


def locate(file: Path | None, location: str) -> tuple[Path, str]:
    """The weights, from the user's file or else their usual location, and what to call them."""
    if file and not file.is_file():
        raise FscilError(f"There is no weights file {file}.")
    return (file, str(file)) if file else (fetch(location), location)


def read(path: Path, layout: Layout) -> State:
    try:
        if path.suffix == ".safetensors":
            content: Any = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise FscilError(
            f"{path} is damaged, or holds more than tensors and could run code ({type(error).__name__}). Get it again, "
            "or save its state dict alone."
        ) from error
    if not isinstance(content, Mapping):
        raise FscilError(f"{path} holds no state dict.")
    content = next((content[key] for key in layout.wrappers if isinstance(content.get(key), Mapping)), content)
    state = {key.removeprefix("module."): value for key, value in content.items()}
    if any(key.startswith(layout.prefix) for key in state):
        state = {
            key.removeprefix(layout.prefix): value for key, value in state.items() if key.startswith(layout.prefix)
        }
    return layout.convert({key: value for key, value in state.items() if not key.startswith(layout.drop)})


def load_strictly(network: nn.Module, state: State, path: Path) -> None:
    """Every key must match by name and shape: a partly random network would give plausible and wrong results."""
    wanted = network.state_dict()
    problems = {
        "missing": [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in state if key not in wanted],
        "misshapen": [
            key for key in state if key in wanted and getattr(state[key], "shape", None) != wanted[key].shape
        ],
    }
    if any(problems.values()):
        found = "; ".join(f"{len(keys)} {what} keys, such as {keys[0]}" for what, keys in problems.items() if keys)
        raise FscilError(f"{path} doesn't fit this architecture: {found}. Check that it is the right file.")
    network.load_state_dict(wanted | state)
