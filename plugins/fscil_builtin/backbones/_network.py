"""Creates timm networks that return pooled features, and loads their weights strictly."""

import inspect
import sys
from pathlib import Path
from typing import Any

from torch import nn

from .._saved_weights import SavedWeights, StateDict
from ._layouts import CheckpointLayout


def create_network(architecture: str, size: int, **arguments: Any) -> nn.Module:
    """Return a network with random weights and without its classifier, for square images of this side."""
    import timm

    configuration = timm.models.get_pretrained_cfg(architecture)
    is_other_size = configuration and configuration.fixed_input_size and size != configuration.input_size[-1]
    if is_other_size or "img_size" in arguments:
        arguments["img_size"] = size
    return timm.create_model(architecture, **arguments | {"num_classes": 0})


def load_weights(network: nn.Module, path: Path, layout: CheckpointLayout, entry: str | None) -> None:
    """Load a checkpoint into the network, and skip the checkpoint's classifier."""

    def with_timms_keys(state: StateDict) -> StateDict:
        state = _apply_timm_filter(network, layout.convert(state), **layout.filter_arguments)
        return _without_classifier(network, state)

    _, state = SavedWeights(path, entry).state_for(network.state_dict(), with_timms_keys)
    network.load_state_dict(network.state_dict() | state)


def _apply_timm_filter(network: nn.Module, state: StateDict, **arguments: Any) -> StateDict:
    """Apply the filter of the network's model family, which renames keys and resamples position embeddings."""
    family = sys.modules[type(network).__module__]
    checkpoint_filter = getattr(family, "checkpoint_filter_fn", None)
    if checkpoint_filter is None:
        return state
    takes_the_network = len(inspect.signature(checkpoint_filter).parameters) > 1
    if not takes_the_network:
        return state
    return checkpoint_filter(state, network, **arguments)


def _without_classifier(network: nn.Module, state: StateDict) -> StateDict:
    """Drop the keys that the network lacks in the module of its classifier, such as "head" for "head.fc".

    Some families remove more of that module than the layer that their configuration names.
    """
    configuration: Any = network.pretrained_cfg
    names = configuration.get("classifier") or []
    if isinstance(names, str):
        names = [names]
    modules = tuple(f"{name.partition('.')[0]}." for name in names)
    expected = network.state_dict()
    return {key: value for key, value in state.items() if key in expected or not key.startswith(modules)}
