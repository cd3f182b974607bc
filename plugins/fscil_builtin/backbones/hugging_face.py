import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fscil_plugins import FscilError, Weights, option

from ._hf_backbone import TransformersBackbone, quiet_transformers
from ._hf_encoder import ImageEncoder, Pooling, has_text_tower, load_encoder, read_configuration
from ._hf_files import CONFIGURATION
from ._hf_preprocessing import guessed_preprocessing, preprocessing_of
from ._hf_text import TOKENIZER_SETTINGS
from ._pretrained import LVD_142M

# A model's files don't say what it was trained on. These publishers' papers do, for the names that start so.
_PRETRAINING = {
    "facebook/dinov2-": LVD_142M,
    "facebook/convnext": "ImageNet",
    "facebook/deit-": "ImageNet",
    "facebook/dino-": "ImageNet",
    "facebook/vit-mae-": "ImageNet",
    "google/siglip": "WebLI",
    "google/vit-": "ImageNet-21k",
    "microsoft/resnet-": "ImageNet",
    "microsoft/swin": "ImageNet",
    "openai/clip-": "OpenAI's 400 million images with text",
}


class HuggingFace(TransformersBackbone):
    """Any image encoder of `transformers`, CLIP and SigLIP too, by its name or from a folder. It needs the extra `hf`.

    The model's own processor gives the preprocessing. A model like CLIP or SigLIP brings its text side. Code that comes
    with a model is never run.
    """

    model: str | Path = option("facebook/dinov2-small", "The model's name on Hugging Face, or its folder.")
    pool: Pooling = option(
        "auto",
        "What the features are. 'auto' takes the image embedding of a model like CLIP, or else the model's own pooler, "
        "its class token or its last layer's average, whichever comes first. ViT's tanh pooler is never used. "
        "'average' leaves out the class and register tokens, and 'all-tokens' doesn't.",
    )

    def check_options(self) -> None:
        if not str(self.model).strip():
            raise FscilError("model must be a name on Hugging Face, or a folder.")
        if os.path.isdir(folder := os.path.expanduser(self.model)):
            self.model = Path(os.path.abspath(folder))  # A saved model must find it from any other folder.

    def describe(self) -> Weights:
        folder = self.folder_of(str(self.model))
        with quiet_transformers():
            configuration = read_configuration(folder.path, folder.source)
            first_file, *other_files = folder.weights_files()
            if folder.processor_file():
                preprocessing, notes = preprocessing_of(folder.path)
            else:
                preprocessing, notes = guessed_preprocessing(configuration)
            encoder = load_encoder(folder.path, folder.source, self.pool)
        return Weights(
            source=folder.source,
            file=first_file,
            more_files=[*other_files, folder.path / CONFIGURATION],
            revision=folder.revision,
            dimensions=_feature_dimensions(encoder, preprocessing.size, folder.source),
            pooling=encoder.pooling,
            patch=_patch_size(configuration, preprocessing.size),
            pretraining=next((data for start, data in _PRETRAINING.items() if folder.source.startswith(start)), ""),
            preprocessing=preprocessing,
            notes=notes,
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        with quiet_transformers():
            return load_encoder(weights.file.parent, weights.source, self.pool)

    def has_text(self, weights: Weights) -> bool:
        """Only the image embedding can be compared with text. A local folder may lack the tokenizer."""
        assert weights.file
        folder = weights.file.parent
        if self.pool != "auto" or not (weights.revision or (folder / TOKENIZER_SETTINGS).is_file()):
            return False
        with quiet_transformers():
            return has_text_tower(read_configuration(folder, weights.source))


def _feature_dimensions(encoder: ImageEncoder, size: int, source: str) -> int:
    """Encode a blank image, since configurations have no common name for the width of the features."""
    try:
        with torch.no_grad():
            _, dimensions = encoder(torch.zeros(1, 3, size, size, device="cpu")).shape
    except (TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
        raise FscilError(f"{source} is no image encoder: it gave no features for one RGB image ({error}).") from error
    return int(dimensions)


def _patch_size(configuration: Any, size: int) -> int:
    """Return the side of a patch, or 1 for a model that has none or takes sizes that it doesn't divide."""
    patch = getattr(getattr(configuration, "vision_config", configuration), "patch_size", None)
    return patch if isinstance(patch, int) and size % patch == 0 else 1
