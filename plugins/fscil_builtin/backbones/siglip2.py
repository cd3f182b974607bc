from torch import nn

from fscil_plugins import Preprocessing, Weights

from ._hf_backbone import TransformersBackbone, quiet_transformers
from ._hf_encoder import load_encoder
from ._hf_files import CONFIGURATION

_NAME = "google/siglip2-base-patch16-224"
_HALVES = (0.5, 0.5, 0.5)

# This is the model's own, repeated here so that a run from the cache needn't import transformers.
_PREPROCESSING = Preprocessing(
    resize=224, squash=True, interpolation="bilinear", mean=_HALVES, std=_HALVES, whole_if_small=True, round_down=True
)


class Siglip2(TransformersBackbone):
    """SigLIP 2 ViT-B/16 with its text side, trained on WebLI's images and captions. It needs the extra `hf`."""

    paper = "Tschannen et al., 2025"

    def describe(self) -> Weights:
        folder = self.folder_of(_NAME)
        first_file, *other_files = folder.weights_files()
        return Weights(
            source=folder.source,
            file=first_file,
            more_files=[*other_files, folder.path / CONFIGURATION],
            revision=folder.revision,
            dimensions=768,
            pooling="image embedding",
            patch=16,
            pretraining="WebLI" if folder.source == _NAME else "",
            preprocessing=_PREPROCESSING,
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        with quiet_transformers():
            return load_encoder(weights.file.parent, weights.source, "auto")
