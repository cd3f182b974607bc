"""timm networks that return pooled features."""

import inspect
import sys
from pathlib import Path
from typing import Any

from torch import nn

from ._checkpoint import Layout, load_strictly, read


def create(architecture: str, size: int, **arguments: Any) -> nn.Module:
    """A network without its classifier, with random weights."""
    import timm

    configuration = timm.models.get_pretrained_cfg(architecture)
    if configuration and configuration.fixed_input_size and size != configuration.input_size[-1]:
        arguments["img_size"] = size
    return timm.create_model(architecture, num_classes=0, **arguments)


def load(network: nn.Module, path: Path, layout: Layout) -> nn.Module:
    """Load a checkpoint less its classifier."""
    state = read(path, layout)
    # Each of timm's model families has a filter that renames its makers' keys and resamples position embeddings.
    adapt = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    if adapt and len(inspect.signature(adapt).parameters) > 1:
        state = adapt(state, network)
    configuration: Any = network.pretrained_cfg
    names = configuration.get("classifier") or ()
    heads = tuple(f"{name}." for name in ([names] if isinstance(names, str) else names))
    load_strictly(network, {key: value for key, value in state.items() if not key.startswith(heads)}, path)
    return network
