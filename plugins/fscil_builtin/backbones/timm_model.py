import difflib
import math
from pathlib import Path

import torch
from torch import nn

from fscil_plugins import Backbone, FscilError, Preprocessing, Weights, option

from . import _network
from ._checkpoint import Layout, locate


class TimmModel(Backbone):
    """Any timm model, by name or from a local weights file. Its own configuration gives pooling and preprocessing."""

    model: str = option("resnet18.a1_in1k", "timm's name for the architecture, with the tag of its weights.")
    weights: Path | None = option(None, "A state dict of that architecture, in place of the download.", recipe=False)
    pool: str | None = option(None, "timm's global_pool, such as avg, max or token.")

    def _create(self, size: int) -> nn.Module:
        return _network.create(self.model, size, **({"global_pool": self.pool} if self.pool else {}))

    def describe(self) -> Weights:
        import timm

        if not timm.is_model(self.model):
            close = difflib.get_close_matches(self.model, timm.list_models(include_tags=True), n=1)
            raise FscilError(f"timm has no model '{self.model}'." + "".join(f" Did you mean '{n}'?" for n in close))
        own = timm.models.get_pretrained_cfg(self.model) or timm.models.PretrainedCfg()
        if not (self.weights or own.hf_hub_id or own.url):
            raise FscilError(f"timm has no pretrained weights for '{self.model}'. Set the option weights to a file.")
        file, source = locate(self.weights, str(own.hf_hub_id or own.url))
        size = own.input_size[-1]
        with torch.device("meta"):
            network = self._create(size).eval()
        patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
        return Weights(
            source=source,
            file=file,
            dimensions=getattr(network, "head_hidden_size", 0) or getattr(network, "num_features", 0),
            patch=patch[0] if isinstance(patch, tuple) else patch,
            pretraining="ImageNet"
            if any(name in (own.tag or "") for name in ("in1k", "in2", "in12k", "dino")) and not self.weights
            else "",
            preprocessing=Preprocessing(
                size=size,
                resize=max(size, math.floor(size / own.crop_pct)),
                squash=own.crop_mode == "squash",
                interpolation=own.interpolation,
                mean=own.mean,
                std=own.std,
            ),
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        return _network.load(self._create(size), weights.file, Layout())
