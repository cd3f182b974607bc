"""Checks a saved model's backbones and classifiers by their behaviour, since a model outlives its code."""

import contextlib
from collections.abc import Mapping, Sequence

import attrs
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

_REMEDY = "Restore the code and the libraries that it was fitted with, or give it its photos again with `fscil sync`."

# A probe that is off by this share of its length is past what a lower precision does, and answers change with it.
_LARGE_CHANGE = 0.05


@attrs.frozen
class Change:
    """A plugin that behaves differently now. For a classifier, `unmet_logits` has the file's logits by its alias."""

    message: str
    is_large: bool
    unmet_logits: Mapping[str, Tensor] = attrs.field(factory=dict)

    @classmethod
    def between(cls, found: Tensor, saved: Tensor, message: str, **unmet_logits: Tensor) -> "list[Change]":
        """Return a change and warn of it, or return none."""
        if probes_agree(found, saved):
            return []
        logger.warning("{} {}", message, _REMEDY)
        is_small = found.shape == saved.shape and (found - saved).norm() <= _LARGE_CHANGE * saved.norm()
        return [cls(message, not is_small, unmet_logits)]


@attrs.frozen(eq=False)
class Probes:
    """Each branch's features of the probe image, from when the photos were encoded, and what has changed since."""

    features: Sequence[Tensor]
    changes: Sequence[Change] = ()

    @classmethod
    def of(cls, engine: Engine) -> "Probes":
        return cls([_probe_features(network) for network in engine.networks])

    @classmethod
    def checked(
        cls, engine: Engine, centroids: Tensor, features: Sequence[Tensor], logits: Mapping[str, Tensor]
    ) -> "Probes":
        """Compare an engine with the probes of its model file."""
        changes = []
        runs_networks_itself = any("images" in classifier.plugin.needs for classifier in engine.classifiers)
        for encoder, saved in zip(engine.encoders, features, strict=True):
            if runs_networks_itself or not encoder.has_graph_that_gives(saved.numpy()):
                changes += _changes_of(encoder.network, saved)
        for alias, found in cls(features)._logits(engine, centroids).items():
            if alias in logits:
                message = f"'{alias}' now gives other scores than when the model was saved."
                changes += Change.between(found, logits[alias], message, **{alias: logits[alias]})
        return cls(features, changes)

    @property
    def has_changed_backbone(self) -> bool:
        return any(not change.unmet_logits for change in self.changes)

    def check_for_editing(self) -> None:
        if self.changes:
            raise FscilError(f"{self.changes[0].message} An edit would mix the old with the new. {_REMEDY}")

    def check_for_predicting(self, networks: Sequence[Network] = ()) -> None:
        """Loading may have checked only compiled graphs, so name the networks that are to be used themselves."""
        changes = list(self.changes)
        for network, saved in zip(networks, self.features, strict=False):
            changes += _changes_of(network, saved)
        if large := [change for change in changes if change.is_large]:
            raise FscilError(f"{large[0].message} Its answers would be wrong. {_REMEDY}")

    def logits_to_save(self, engine: Engine, centroids: Tensor) -> dict[str, Tensor]:
        """Return the probe logits by alias. Unmet ones are saved as they were, so that saving hides no change.

        They come from a copy that is restored as `load` restores it, since the layout of tensors alters their rounding.
        """
        tensors = {name: tensor.contiguous() for name, tensor in engine.save_classifiers().items()}
        logits = self._logits(engine.with_classifiers(tensors, engine.classes, engine.sessions), centroids)
        for change in self.changes:
            logits |= change.unmet_logits
        return logits

    def _logits(self, engine: Engine, centroids: Tensor) -> dict[str, Tensor]:
        """Return each classifier's logits of two fixed queries. One that needs images isn't asked."""
        # The centroids lie among the real features in direction, and the probes give them a network's length.
        parts = list(centroids[:2].split([len(probe) for probe in self.features] or centroids.shape[1], dim=1))
        for index, probe in enumerate(self.features):
            parts[index] = parts[index] * probe.norm().item()

        logits = {}
        for classifier in engine.classifiers:
            if "images" not in classifier.plugin.needs:
                # One that fails here will say so when it predicts. That mustn't keep the model from being saved.
                with contextlib.suppress(FscilError), engine.hardware.seeded(classifier.alias, "probe"):
                    logits[classifier.alias] = engine.logits_of(classifier, Features(parts)).cpu()
        return logits


def _probe_features(network: Network) -> Tensor:
    """Return a network's features `[D]` of the probe image. They are in fp32, whatever the model's precision."""
    preprocessing = network.branch.preprocessing
    images = probe_batch(preprocessing)
    runtime = EagerRuntime(EncodeHook(network), preprocessing, network.hardware.in_fp32())
    runtime.batch_size = len(images)
    with network.encoding():
        (batch,) = runtime.run(images)
    return torch.from_numpy(batch.features[0])


def _changes_of(network: Network, saved: Tensor) -> list[Change]:
    found = _probe_features(network)
    names = " with ".join(f"'{member.alias}'" for member in network.branch.members)
    if found.shape != saved.shape:
        raise FscilError(
            f"{names} now gives {len(found)} dimensions, and the model takes {len(saved)}. Restore the code and the "
            "libraries that it was fitted with, or fit it again."
        )
    return Change.between(found, saved, f"{names} now gives other features than when the model was fitted.")
