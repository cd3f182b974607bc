"""Pretrained representations: DINOv2, timm's ResNet-50, and all those that the base-bias paper compares.

The paper names no checkpoints, so these are the ones that their makers trained longest.
"""

from fscil_plugins import Preprocessing

from . import _layouts
from ._pretrained import LVD_142M, RESNET50, SWIN_T, VIT_S8, VIT_S14, VIT_S16, Pretrained

_FACEBOOK = "https://dl.fbaipublicfiles.com"
_MOBY = "https://github.com/SwinTransformer/storage/releases/download/v1.0.3"

_CROP_90_PERCENT = Preprocessing(resize=248)
_CROP_95_PERCENT = Preprocessing(resize=235)
_BILINEAR = Preprocessing(interpolation="bilinear")

# SwAV's code has 0.228 as the red channel's deviation, where ImageNet's usual value is 0.229.
_SWAV_TRANSFORM = Preprocessing(interpolation="bilinear", std=(0.228, 0.224, 0.225))


class DinoV2(Pretrained):
    """DINOv2 ViT-S/14, self-supervised on LVD-142M."""

    architecture = VIT_S14
    location = "facebook/dinov2-small"
    layout = _layouts.DINOV2_SMALL
    pretraining = LVD_142M


class DinoS8(Pretrained):
    """DINO ViT-S/8, the best representation in the base-bias paper."""

    architecture = VIT_S8
    location = "timm/vit_small_patch8_224.dino"
    preprocessing = _CROP_90_PERCENT


class DinoS16(Pretrained):
    """DINO ViT-S/16."""

    architecture = VIT_S16
    location = "timm/vit_small_patch16_224.dino"
    preprocessing = _CROP_90_PERCENT


class DinoResNet50(Pretrained):
    """DINO ResNet-50."""

    architecture = RESNET50
    location = f"{_FACEBOOK}/dino/dino_resnet50_pretrain/dino_resnet50_pretrain.pth"


class ResNet50(Pretrained):
    """ResNet-50, supervised by timm's A1 recipe."""

    architecture = RESNET50
    location = "timm/resnet50.a1_in1k"
    preprocessing = _CROP_95_PERCENT


class TorchvisionResNet50(Pretrained):
    """ResNet-50, supervised by torchvision."""

    architecture = RESNET50
    location = "timm/resnet50.tv_in1k"
    preprocessing = _BILINEAR


class DeitSmall(Pretrained):
    """DeiT-S, supervised."""

    architecture = VIT_S16
    location = "timm/deit_small_patch16_224.fb_in1k"
    preprocessing = _CROP_90_PERCENT


class SwinTiny(Pretrained):
    """Swin-T, supervised."""

    architecture = SWIN_T
    location = "timm/swin_tiny_patch4_window7_224.ms_in1k"
    preprocessing = _CROP_90_PERCENT


class Swav(Pretrained):
    """SwAV ResNet-50."""

    architecture = RESNET50
    location = f"{_FACEBOOK}/deepcluster/swav_800ep_pretrain.pth.tar"
    preprocessing = _SWAV_TRANSFORM


class DeepClusterV2(Pretrained):
    """DeepCluster-v2 ResNet-50."""

    architecture = RESNET50
    location = f"{_FACEBOOK}/deepcluster/deepclusterv2_800ep_pretrain.pth.tar"
    preprocessing = _SWAV_TRANSFORM


class SelaV2(Pretrained):
    """SeLa-v2 ResNet-50."""

    architecture = RESNET50
    location = f"{_FACEBOOK}/deepcluster/selav2_400ep_pretrain.pth.tar"
    preprocessing = _SWAV_TRANSFORM


class MocoV2(Pretrained):
    """MoCo-v2 ResNet-50."""

    architecture = RESNET50
    location = f"{_FACEBOOK}/moco/moco_checkpoints/moco_v2_800ep/moco_v2_800ep_pretrain.pth.tar"
    preprocessing = _BILINEAR


class MobyDeitSmall(Pretrained):
    """MoBY DeiT-S."""

    architecture = VIT_S16
    location = f"{_MOBY}/moby_deit_small_300ep_pretrained.pth"


class MobySwinTiny(Pretrained):
    """MoBY Swin-T."""

    architecture = SWIN_T
    location = f"{_MOBY}/moby_swin_t_300ep_pretrained.pth"
    layout = _layouts.MICROSOFT_SWIN
