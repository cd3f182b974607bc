"""Checks a saved model's backbones and classifiers by their behaviour, since a model outlives its code."""

import contextlib
from collections.abc import Mapping

import torch
from loguru import logger
from torch import Tensor

from ..._common.errors import FscilError
from ..._engine.encoding.encode_hook import EncodeHook
from ..._engine.encoding.probe_image import probe_batch, probes_agree
from ..._engine.encoding.runtimes import EagerRuntime
from ..._engine.engine import Engine
from ..._engine.features import Features
from ..._engine.networks.network import Network
from ..state import ModelState

_REMEDY = "Restore the code and the libraries that it was fitted with, or fit it again."


def probe_features(network: Network) -> Tensor:
    """Return a network's features `[D]` of the probe image. They are in fp32, whatever the model's precision."""
    preprocessing = network.branch.preprocessing
    images = probe_batch(preprocessing)
    runtime = EagerRuntime(EncodeHook(network), preprocessing, network.hardware.in_fp32())
    runtime.batch_size = len(images)
    with network.encoding():
        (batch,) = runtime.run(images)
    return torch.from_numpy(batch.features[0])


def check_probe(network: Network, saved: Tensor) -> None:
    """Warn if a network no longer gives the features that a model file has of the probe image."""
    found = probe_features(network)
    names = " with ".join(f"'{member.alias}'" for member in network.branch.members)
    if found.shape != saved.shape:
        raise FscilError(f"{names} now gives {len(found)} dimensions, and the model takes {len(saved)}. {_REMEDY}")
    if not probes_agree(found, saved):
        logger.warning(
            "{} now gives other features than when the model was fitted, so its answers may be wrong. {}",
            names,
            _REMEDY,
        )


def logits_to_save(state: ModelState) -> dict[str, Tensor]:
    """Return the probe logits for a model file, by alias.

    They come from a copy that is restored as `load` restores it, since the layout of tensors alters their rounding.
    """
    tensors = state.engine.save_classifiers()
    copies = {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    restored = state.engine.fresh_copy()
    restored.load_classifiers(copies, state.engine.classes, state.engine.sessions)
    return _probe_logits(restored, state) | state.unmet_logits


def _probe_logits(engine: Engine, state: ModelState) -> dict[str, Tensor]:
    """Return each classifier's logits of two fixed queries. One that needs images isn't asked."""
    # The centroids lie among the real features in direction, and the probes give them a network's length.
    parts = list(state.centroids[:2].split(state.widths, dim=1))
    for index, probe in enumerate(state.probes):
        parts[index] = parts[index] * probe.norm().item()

    logits = {}
    for classifier in engine.classifiers:
        if "images" not in classifier.plugin.needs:
            # One that fails here will say so when it predicts. That mustn't keep the model from being saved.
            with contextlib.suppress(FscilError), engine.hardware.seeded(classifier.alias, "probe"):
                logits[classifier.alias] = engine.logits_of(classifier, Features(parts)).cpu()
    return logits


def check_probe_logits(state: ModelState, saved: Mapping[str, Tensor]) -> None:
    """Warn of each classifier that no longer gives the logits of a model file, and keep these for the next save."""
    for alias, found in _probe_logits(state.engine, state).items():
        if alias in saved and not probes_agree(found, saved[alias]):
            state.unmet_logits[alias] = saved[alias]
            logger.warning(
                "'{}' now gives other scores than when the model was saved, so its answers may be wrong. {}",
                alias,
                _REMEDY,
            )
