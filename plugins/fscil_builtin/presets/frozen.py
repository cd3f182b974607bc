"""The most accurate compositions that train no network. docs/methods.md has the searches that chose them."""

from fscil_plugins import Preset

FROZEN = Preset(
    summary="High accuracy without training: DINOv2-B beside ViT-B/16 from ImageNet-21k, with the whitened head.",
    plugins="dinov2-b,vit-b16-21k,whitened",
)

FROZEN_LARGE = Preset(
    summary="As `frozen`, with DINOv2-L, which scores best on validation and is slower.",
    plugins="dinov2-l,vit-b16-21k,whitened",
)

FROZEN_TEXT = Preset(
    summary="The highest accuracy without training: three backbones and the class names. It needs the extra `hf`.",
    plugins="dinov2-b,vit-b16,siglip2,whitened-text",
)
