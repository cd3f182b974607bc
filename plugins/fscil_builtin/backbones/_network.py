"""Creates timm networks that return pooled features, and loads their weights strictly."""

import inspect
import sys
from pathlib import Path
from typing import Any

from torch import nn

from fscil_plugins import FscilError

from ._checkpoint import read_checkpoint
from ._layouts import CheckpointLayout, StateDict


def create_network(architecture: str, size: int, **arguments: Any) -> nn.Module:
    """Return a network with random weights and without its classifier, for square images of this side."""
    import timm

    configuration = timm.models.get_pretrained_cfg(architecture)
    if configuration and configuration.fixed_input_size and size != configuration.input_size[-1]:
        arguments["img_size"] = size
    return timm.create_model(architecture, num_classes=0, **arguments)


def load_weights(network: nn.Module, path: Path, layout: CheckpointLayout) -> None:
    """Load a checkpoint into the network, and skip the checkpoint's classifier."""
    state = layout.extract(read_checkpoint(path))
    state = _apply_timm_filter(network, state)
    state = _without_classifier(network, state)
    _require_exact_fit(network, state, path)
    network.load_state_dict(network.state_dict() | state)


def _apply_timm_filter(network: nn.Module, state: StateDict) -> StateDict:
    """Apply the filter of the network's model family, which renames keys and resamples position embeddings."""
    family = sys.modules[type(network).__module__]
    checkpoint_filter = getattr(family, "checkpoint_filter_fn", None)
    if checkpoint_filter is None:
        return state
    takes_the_network = len(inspect.signature(checkpoint_filter).parameters) > 1
    if not takes_the_network:
        return state
    return checkpoint_filter(state, network)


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


def _require_exact_fit(network: nn.Module, state: StateDict, path: Path) -> None:
    """Require every key to match by name and shape, because a partly random network gives plausible, wrong results."""
    expected = network.state_dict()
    # Older checkpoints lack batch norm's step counters, which affect no output.
    required_keys = [key for key in expected if not key.endswith("num_batches_tracked")]
    shared_keys = [key for key in state if key in expected]
    keys_by_problem = {
        "missing": [key for key in required_keys if key not in state],
        "unexpected": [key for key in state if key not in expected],
        "misshapen": [key for key in shared_keys if getattr(state[key], "shape", None) != expected[key].shape],
    }

    problems = []
    for problem, keys in keys_by_problem.items():
        if keys:
            problems.append(f"{len(keys)} {problem} keys, such as {keys[0]}")
    if problems:
        raise FscilError(
            f"{path} doesn't fit this architecture: {'; '.join(problems)}. Check that it is the right file."
        )
