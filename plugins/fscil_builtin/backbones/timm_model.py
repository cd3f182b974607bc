import difflib
import math
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fscil_plugins import Backbone, FscilError, Preprocessing, Weights, option

from . import _layouts
from ._network import create_network, load_weights
from ._weights_files import locate

# Weights whose tag contains one of these have seen ImageNet. "in2" covers both in21k and in22k, "mae" covers fcmae,
# and DINOv2's LVD-142M includes ImageNet.
_IMAGENET_TAGS = ("in1k", "in2", "in12k", "dino", "mae", "lvd142m")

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

    model: str = option("resnet18.a1_in1k", "timm's name for the architecture, with the tag of its weights.")
    weights: Path | None = option(None, "A local state dict of the model, which replaces the download.", recipe=False)
    pool: str | None = option(None, "The pooling, as timm's global_pool names it: for example avg, max or token.")

    def _create(self, size: int) -> nn.Module:
        if self.pool:
            return create_network(self.model, size, global_pool=self.pool)
        return create_network(self.model, size)

    def describe(self) -> Weights:
        configuration = _timm_configuration(self.model)
        location = configuration.hf_hub_id or configuration.url
        if not self.weights and not location:
            raise FscilError(f"timm has no pretrained weights for '{self.model}'. Set the option weights to a file.")
        file = locate(self.weights, str(location), self.saved_pin)

        preprocessing = _preprocessing(configuration)
        with torch.device("meta"):  # Only the network's shape is needed, so it gets no memory.
            network = self._create(preprocessing.size)
        return Weights(
            source=file.source,
            file=file.path,
            revision=file.revision,
            dimensions=_feature_dimensions(network),
            patch=_patch_size(network),
            pretraining=_pretraining(configuration) if file.is_published else "",
            pooling=_pooling(network),
            preprocessing=preprocessing,
            notes=_notes_on_preprocessing(configuration),
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        network = self._create(size)
        try:
            load_weights(network, weights.file, _layouts.TIMM)
        except FscilError:
            if not self.pool:
                raise
            # With another pooling, a ViT gets its last norm under another name than most of its checkpoints have.
            pooled_as_trained: Any = create_network(self.model, size)
            load_weights(pooled_as_trained, weights.file, _layouts.TIMM)
            pooled_as_trained.reset_classifier(0, self.pool)
            return pooled_as_trained
        return network
