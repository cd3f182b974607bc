"""The larger DINOv2 networks, and the two ViT-B/16 on which the field's prompt methods are built."""

from fscil_plugins import Preprocessing

from . import _layouts
from ._pretrained import LVD_142M, VIT_B14, VIT_B16, VIT_L14, Pretrained

_HALVES = (0.5, 0.5, 0.5)


class DinoV2Base(Pretrained):
    """DINOv2 ViT-B/14's class token, self-supervised on LVD-142M."""

    paper = "Oquab et al., 2024"

    architecture = VIT_B14
    location = "facebook/dinov2-base"
    layout = _layouts.DINOV2
    preprocessing = Preprocessing(whole_if_small=True, round_down=True)
    pretraining = LVD_142M


class DinoV2Large(DinoV2Base):
    """DINOv2 ViT-L/14's class token, self-supervised on LVD-142M."""

    architecture = VIT_L14
    location = "facebook/dinov2-large"


class VitBase21k(Pretrained):
    """ViT-B/16's class token, supervised on ImageNet-21k."""

    paper = "Dosovitskiy et al., 2021"

    architecture = VIT_B16
    location = "google/vit-base-patch16-224-in21k"
    layout = _layouts.TRANSFORMERS_VIT
    preprocessing = Preprocessing(
        resize=224, squash=True, interpolation="bilinear", mean=_HALVES, std=_HALVES, whole_if_small=True
    )
    pretraining = "ImageNet-21k"


class VitBase(Pretrained):
    """ViT-B/16's class token, supervised on ImageNet-21k and then ImageNet-1k. The prompt methods start from it."""

    paper = "Steiner et al., 2022"

    architecture = VIT_B16
    location = "timm/vit_base_patch16_224.augreg_in21k_ft_in1k"
    preprocessing = Preprocessing(resize=248, mean=_HALVES, std=_HALVES, whole_if_small=True)
    pretraining = "ImageNet-21k, then ImageNet-1k"
