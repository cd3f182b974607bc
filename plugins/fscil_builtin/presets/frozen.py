"""The most accurate composition that trains no network. benchmarks/frozen.py has the search that chose it."""

from fscil_plugins import Preset

FROZEN = Preset(
    summary="The best accuracy without training: DINOv2-L beside ViT-B/16 from ImageNet-21k, with the whitened head.",
    plugins="dinov2-l,vit-b16-21k,whitened",
)
