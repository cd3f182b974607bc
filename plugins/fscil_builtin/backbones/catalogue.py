"""Pretrained representations: DINOv2, timm's ResNets, and all those that the base-bias paper compares.

The paper names no checkpoints, so these are the makers' longest-trained ones. Each row repeats its weights' own
preprocessing, so that a run from the cache needn't import timm.
"""

from pathlib import Path
from typing import ClassVar, Literal

import attrs
from torch import nn

from fscil_plugins import Backbone, FscilError, Preprocessing, Weights, option

from . import _network
from ._checkpoint import Layout, locate
from ._layouts import from_microsoft_swin, from_transformers_dinov2

_FB = "https://dl.fbaipublicfiles.com"
_MOBY = "https://github.com/SwinTransformer/storage/releases/download/v1.0.3"

# timm's name, the width of the features, and what the image size must be a multiple of.
_RESNET18, _RESNET50 = ("resnet18", 512, 1), ("resnet50", 2048, 1)
_VIT8, _VIT16 = ("vit_small_patch8_224", 384, 8), ("vit_small_patch16_224", 384, 16)
_VIT14, _SWIN = ("vit_small_patch14_dinov2", 384, 14), ("swin_tiny_patch4_window7_224", 768, 32)

_CROP_95, _CROP_90 = Preprocessing(resize=235), Preprocessing(resize=248)
_BILINEAR = Preprocessing(interpolation="bilinear")
_SWAV_TRANSFORM = Preprocessing(interpolation="bilinear", std=(0.228, 0.224, 0.225))

_DINOV2 = Layout(drop=("embeddings.mask_token",), convert=from_transformers_dinov2)
_DINO = Layout(wrappers=("teacher",), prefix="backbone.")
_SWAV = Layout(drop=("projection_head.", "prototypes."))
_MOCO = Layout(prefix="encoder_q.")
_MOBY_DEIT, _MOBY_SWIN = Layout(prefix="encoder."), Layout(prefix="encoder.", convert=from_microsoft_swin)


@attrs.frozen
class Row:
    summary: str
    architecture: tuple[str, int, int]
    location: str
    layout: Layout = Layout()
    preprocessing: Preprocessing = Preprocessing()


ROWS = {
    "dino": Row("DINOv2 ViT-S/14, self-supervised on LVD-142M.", _VIT14, "facebook/dinov2-small", _DINOV2),
    "dino-s8": Row(
        "DINO ViT-S/8, the base-bias paper's best.", _VIT8, "timm/vit_small_patch8_224.dino", _DINO, _CROP_90
    ),
    "dino-s16": Row("DINO ViT-S/16.", _VIT16, "timm/vit_small_patch16_224.dino", _DINO, _CROP_90),
    "dino-r50": Row(
        "DINO ResNet-50.", _RESNET50, f"{_FB}/dino/dino_resnet50_pretrain/dino_resnet50_pretrain.pth", _DINO
    ),
    "resnet18": Row("ResNet-18, supervised, or from scratch.", _RESNET18, "timm/resnet18.a1_in1k", Layout(), _CROP_95),
    "resnet50": Row(
        "ResNet-50, supervised by timm's A1 recipe.", _RESNET50, "timm/resnet50.a1_in1k", Layout(), _CROP_95
    ),
    "resnet50-tv": Row(
        "ResNet-50, supervised by torchvision.", _RESNET50, "timm/resnet50.tv_in1k", Layout(), _BILINEAR
    ),
    "deit-s": Row("DeiT-S, supervised.", _VIT16, "timm/deit_small_patch16_224.fb_in1k", Layout(), _CROP_90),
    "swin-t": Row("Swin-T, supervised.", _SWIN, "timm/swin_tiny_patch4_window7_224.ms_in1k", Layout(), _CROP_90),
    "swav": Row("SwAV ResNet-50.", _RESNET50, f"{_FB}/deepcluster/swav_800ep_pretrain.pth.tar", _SWAV, _SWAV_TRANSFORM),
    "deepcluster-v2": Row(
        "DeepCluster-v2 ResNet-50.",
        _RESNET50,
        f"{_FB}/deepcluster/deepclusterv2_800ep_pretrain.pth.tar",
        _SWAV,
        _SWAV_TRANSFORM,
    ),
    "sela-v2": Row(
        "SeLa-v2 ResNet-50.", _RESNET50, f"{_FB}/deepcluster/selav2_400ep_pretrain.pth.tar", _SWAV, _SWAV_TRANSFORM
    ),
    "moco-v2": Row(
        "MoCo-v2 ResNet-50.",
        _RESNET50,
        f"{_FB}/moco/moco_checkpoints/moco_v2_800ep/moco_v2_800ep_pretrain.pth.tar",
        _MOCO,
        _BILINEAR,
    ),
    "moby-deit-s": Row("MoBY DeiT-S.", _VIT16, f"{_MOBY}/moby_deit_small_300ep_pretrained.pth", _MOBY_DEIT),
    "moby-swin-t": Row("MoBY Swin-T.", _SWIN, f"{_MOBY}/moby_swin_t_300ep_pretrained.pth", _MOBY_SWIN),
}


class Pretrained(Backbone):
    row: ClassVar[Row]

    weights: Path | None = option(None, "A local copy of the checkpoint, in place of the download.", recipe=False)

    def describe(self) -> Weights:
        file, source = locate(self.weights, self.row.location)
        _, dimensions, patch = self.row.architecture
        how = self.row.preprocessing
        return Weights(
            source=source, file=file, dimensions=dimensions, patch=patch, preprocessing=how, pretraining="ImageNet"
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        return _network.load(_network.create(self.row.architecture[0], size), weights.file, self.row.layout)


class ResNet18(Pretrained):
    """ResNet-18, supervised on ImageNet by timm's A1 recipe, or from scratch."""

    row = ROWS["resnet18"]

    pretrained: bool = option(True, "False starts from random weights, and needs a trainer.")
    stem: Literal["imagenet", "small"] = option("imagenet", "small is 3x3 with stride 1 and no pooling, as in ALICE.")

    def check_options(self) -> None:
        if self.pretrained and self.stem == "small":
            raise FscilError("stem=small has no pretrained weights. Set pretrained=false too.")
        if self.weights and not self.pretrained:
            raise FscilError("pretrained=false would ignore the weights file. Set pretrained=true, or leave it out.")

    @property
    def untrained(self) -> bool:
        return not self.pretrained

    def describe(self) -> Weights:
        return super().describe() if self.pretrained else Weights(source="no pretrained weights", dimensions=512)

    def build(self, weights: Weights, size: int) -> nn.Module:
        if self.pretrained:
            return super().build(weights, size)
        network = _network.create("resnet18", size, zero_init_last=False)
        if self.stem == "small":
            network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
        return network


def __getattr__(attribute: str) -> type[Pretrained]:
    """Entry points name a row, as in `catalogue:dino_s8`, and get its class."""
    if (row := ROWS.get(attribute.replace("_", "-"))) is None:
        raise AttributeError(attribute)
    globals()[attribute] = cls = type(
        attribute, (Pretrained,), {"row": row, "__doc__": row.summary, "__module__": __name__}
    )
    return cls
