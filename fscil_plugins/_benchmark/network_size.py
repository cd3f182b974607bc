"""Counts a network's parameters, and its operations on one image."""

import json

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from .._common.cache import optional_write
from .._common.errors import FscilError
from .._common.files import write_text
from .._engine.encoding.encode_hook import EncodeHook
from .._engine.encoding.feature_encoder import FeatureEncoder
from .._engine.networks.network import Network

SIZES = ("parameters", "trained_parameters", "flops")

_IMAGES = 2  # A network that squeezes its output can't take a single one.


def size_of_networks(encoders: list[FeatureEncoder]) -> dict[str, int | None]:
    """Return the sums over a run's backbones. They are None if it has none, or if one's size isn't known."""
    sizes = [_size_of(encoder) for encoder in encoders]
    if not sizes or not all(sizes):
        return dict.fromkeys(SIZES)
    return {name: sum(size[name] for size in sizes) for name in SIZES}


def _size_of(encoder: FeatureEncoder) -> dict[str, int]:
    """The size is kept beside the features, so that no network is ever built for it."""
    file = encoder.way.cache_entry("features").path(".size.json")
    try:
        if not encoder.network.is_built:
            return json.loads(file.read_bytes())
        size = _counted(encoder.network, encoder.way.hardware.autocast())
    except (OSError, ValueError, FscilError):
        return {}
    with optional_write():
        write_text(file, json.dumps(size))
    return size


def _counted(network: Network, autocast: torch.autocast) -> dict[str, int]:
    parameters = dict(network.module.named_parameters())
    side = network.branch.preprocessing.size
    images = torch.zeros(_IMAGES, 3, side, side, device=network.hardware.device)
    counter = FlopCounterMode(display=False)  # It doesn't know the CPU's fused attention.
    with network.encoding(), torch.no_grad(), autocast, sdpa_kernel(SDPBackend.MATH), counter:
        EncodeHook(network)([images])
    trained = network.trained_names
    return {
        "parameters": sum(one.numel() for one in parameters.values()),
        "trained_parameters": sum(one.numel() for name, one in parameters.items() if name in trained),
        "flops": counter.get_total_flops() // _IMAGES,
    }
