import difflib
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from fscil_plugins import Backbone, FscilError, Pin, Preprocessing, Weights, option

from .._saved_weights import ENTRY_HELP
from . import _layouts
from ._hf_files import CONFIGURATION, HubFolder
from ._network import create_network, load_weights
from ._weights_files import locate

# Weights whose tag contains one of these have seen ImageNet. "in2" covers both in21k and in22k, "mae" covers fcmae,
# and DINOv2's LVD-142M includes ImageNet.
_IMAGENET_TAGS = ("in1k", "in2", "in12k", "dino", "mae", "lvd142m")

# A repository on Hugging Face, as timm's model cards write it, or bare.
_REPOSITORY = re.compile(r"(?:hf[-_]hub:)?([^/:@]+/[^/@]+)(?:@(.+))?")

_POOLING_WORDS = {"avg": "average", "token": "class token", "map": "attention"}


def _timm_configuration(model: str) -> Any:
    import timm

    if not timm.is_model(model):
        message = f"timm has no model '{model}'."
        close_names = difflib.get_close_matches(model, timm.list_models(include_tags=True), n=1)
        if close_names:
            message += f" Did you mean '{close_names[0]}'?"
        raise FscilError(message)
    return timm.models.get_pretrained_cfg(model) or timm.models.PretrainedCfg()


class _Model(NamedTuple):
    """What timm needs to create a network and to prepare its images."""

    architecture: str
    arguments: dict[str, Any]
    configuration: Any


def _model_described_in(file: Path) -> _Model:
    """Read the configuration of a repository."""
    import timm
    from timm.models._hub import load_model_config_from_path

    try:
        configuration, architecture, arguments = load_model_config_from_path(file.parent)
    except (KeyError, ValueError) as error:
        raise FscilError("The repository has no timm model. For one of transformers, use the backbone hf.") from error
    _timm_configuration(architecture)  # It refuses what this timm doesn't know.
    known = {name: value for name, value in configuration.items() if hasattr(timm.models.PretrainedCfg, name)}
    return _Model(architecture, arguments, timm.models.PretrainedCfg(**known))


def _preprocessing(configuration: Any) -> Preprocessing:
    size = configuration.input_size[-1]
    return Preprocessing(
        size=size,
        resize=max(size, math.floor(size / configuration.crop_pct)),
        squash=configuration.crop_mode == "squash",
        interpolation=configuration.interpolation,
        mean=configuration.mean,
        std=configuration.std,
    )


def _notes_on_preprocessing(configuration: Any) -> list[str]:
    """Say where `Preprocessing`, which crops a square, can't follow the model's own configuration."""
    _, height, width = configuration.input_size
    notes = []
    if height != width:
        notes.append(f"These weights were trained on images of {height} by {width} pixels, and get square ones here.")
    if configuration.crop_mode == "border":
        notes.append("These weights were tested on whole images with a border, and get a centre crop here.")
    return notes


def _pretraining(configuration: Any) -> str:
    tag = configuration.tag or ""
    return "ImageNet" if any(name in tag for name in _IMAGENET_TAGS) else ""


def _pooling(network: nn.Module) -> str:
    """Return timm's word for a network's pooling, which transformers keep as text, and others in a layer."""
    for module in network.modules():
        pooling = getattr(module, "global_pool", None)
        name = getattr(pooling, "pool_type", pooling)
        if isinstance(name, str) and name:
            return _POOLING_WORDS.get(name, name)
    return ""


def _feature_dimensions(network: nn.Module) -> int:
    """Return the width of the pooled features, which a hidden layer in the head may change."""
    return getattr(network, "head_hidden_size", 0) or getattr(network, "num_features", 0)


def _patch_size(network: nn.Module) -> int:
    """Return the side of a patch, or 1 for a network that has no patches."""
    patch_embedding = getattr(network, "patch_embed", None)
    patch_size = getattr(patch_embedding, "patch_size", 1)
    if isinstance(patch_size, tuple):
        return patch_size[0]
    return patch_size


class TimmModel(Backbone):
    """Any timm model, by name or from a local weights file. Its own configuration gives pooling and preprocessing."""

    model: str = option(
        "resnet18.a1_in1k", "timm's name for the architecture with the tag of its weights, or hf-hub:OWNER/NAME."
    )
    weights: Path | None = option(None, "A local checkpoint, which replaces the download.", recipe=False)
    entry: str | None = option(None, ENTRY_HELP)
    pool: str | None = option(None, "The pooling, as timm's global_pool names it: for example avg, max or token.")

    def _model(self, more_files: Sequence[Path]) -> _Model:
        return (
            _model_described_in(more_files[0])
            if more_files
            else _Model(self.model, {}, _timm_configuration(self.model))
        )

    def _create(self, model: _Model, size: int, pool: str | None) -> nn.Module:
        return create_network(model.architecture, size, **model.arguments | ({"global_pool": pool} if pool else {}))

    def describe(self) -> Weights:
        if match := _REPOSITORY.fullmatch(self.model.strip()):
            location, pin = match[1], self.saved_pin or (Pin(match[2]) if match[2] else None)
            more_files = [HubFolder(location, pin or Pin()).path / CONFIGURATION]
            model = self._model(more_files)
        else:
            pin, more_files = self.saved_pin, []
            model = self._model(more_files)
            location = model.configuration.hf_hub_id or model.configuration.url
        if not self.weights and not location:
            raise FscilError(f"timm has no pretrained weights for '{self.model}'. Set the option weights to a file.")
        file = locate(self.weights, str(location), pin)

        configuration = model.configuration
        preprocessing = _preprocessing(configuration)
        with torch.device("meta"):  # Only the network's shape is needed, so it gets no memory.
            network = self._create(model, preprocessing.size, self.pool)
        return Weights(
            source=file.source,
            file=file.path,
            revision=file.revision,
            dimensions=_feature_dimensions(network),
            patch=_patch_size(network),
            pretraining=_pretraining(configuration) if file.is_published else "",
            pooling=_pooling(network),
            preprocessing=preprocessing,
            notes=[*_notes_on_preprocessing(configuration), *file.notes(self.entry)],
            more_files=more_files,
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        model = self._model(weights.more_files)
        network = self._create(model, size, self.pool)
        try:
            load_weights(network, weights.file, _layouts.TIMM, self.entry)
        except FscilError:
            if not self.pool:
                raise
            # With another pooling, a ViT gets its last norm under another name than most of its checkpoints have.
            pooled_as_trained: Any = self._create(model, size, pool=None)
            load_weights(pooled_as_trained, weights.file, _layouts.TIMM, self.entry)
            pooled_as_trained.reset_classifier(0, self.pool)
            return pooled_as_trained
        return network
