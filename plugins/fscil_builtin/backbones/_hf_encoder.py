"""Makes a model of `transformers` into a network that gives one vector per image."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from fscil_plugins import FscilError

Pooling = Literal["auto", "token", "average", "all-tokens"]

# SigLIP 2's models of fixed resolution have the type "siglip".
_NAFLEX_TYPES = ("siglip2", "siglip2_vision_model")

_FEATURE_MAP_AXES = 4  # [N, D, H, W]


def read_configuration(folder: Path, source: str) -> Any:
    """Return a model's configuration, or refuse a model that is no image encoder. This needs none of its weights."""
    import transformers

    try:
        configuration = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, OSError) as error:
        raise FscilError(
            f"transformers doesn't know the architecture of {source}. Upgrade transformers if the model is new. Code "
            f"that comes with a model is never run. ({str(error).splitlines()[0]})"
        ) from error
    if configuration.model_type == "timm_wrapper":
        raise FscilError(f"{source} is a model of timm. Use the backbone timm for it.")
    if configuration.model_type in _NAFLEX_TYPES:
        raise FscilError(
            f"{source} is a NaFlex model, which takes each image in its own shape, and here all are squares of one "
            "size. Choose a model of fixed resolution, such as google/siglip2-base-patch16-224."
        )
    model_class = transformers.MODEL_MAPPING.get(type(configuration), None)
    takes_images_alone = getattr(model_class, "main_input_name", "") == "pixel_values"
    has_decoder = getattr(configuration, "is_encoder_decoder", False)
    if has_decoder or not (takes_images_alone or is_image_and_text(model_class)):
        raise FscilError(
            f"{source} is no image encoder: it is a model of the type '{configuration.model_type}'. Choose one such as "
            "a ViT, a ConvNeXt, CLIP or SigLIP."
        )
    return configuration


def is_image_and_text(model_class: object) -> bool:
    """Say whether a model has an encoder for images and another for text, as CLIP and SigLIP do."""
    return hasattr(model_class, "get_image_features") and hasattr(model_class, "get_text_features")


def load_encoder(folder: Path, source: str, pooling: Pooling) -> "ImageEncoder":
    """Return the model with its weights, all of which must be there."""
    import transformers

    configuration = read_configuration(folder, source)
    if hasattr(configuration, "mask_ratio"):
        configuration.mask_ratio = 0.0  # A masked autoencoder would hide random patches.
    # AutoModel would leave out the projection of a class such as CLIPVisionModelWithProjection.
    (architecture, *_) = configuration.architectures or [""]
    model_class = getattr(transformers, architecture if architecture.endswith("WithProjection") else "AutoModel")
    if has_text_tower(configuration) and not architecture.endswith("WithProjection"):
        model_class = without_tower(configuration, "text_model")
    model, missing_keys = load_model(model_class, folder, source, configuration)
    if _has_useless_pooler(model, missing_keys):
        model.pooler = None
    encoder = ImageEncoder(model, pooling)
    refuse_missing(source, filter(encoder.uses, missing_keys))
    return encoder.eval()


def has_text_tower(configuration: Any) -> bool:
    import transformers

    return is_image_and_text(transformers.MODEL_MAPPING.get(type(configuration), None))


def without_tower(configuration: Any, tower: str) -> Any:
    """Return the class of a model like CLIP that lacks one of its two towers, whose weights are then never read."""
    import transformers

    whole: Any = transformers.MODEL_MAPPING[type(configuration)]

    def build(self: Any, config: Any) -> None:
        whole.__init__(self, config)
        setattr(self, tower, None)

    return type(whole.__name__, (whole,), {"__init__": build, "__module__": whole.__module__})


def load_model(model_class: Any, folder: Path, source: str, configuration: Any) -> tuple[Any, list[str]]:
    """Return a model in float32, and the keys of the weights that its files lack."""
    try:
        model, report = model_class.from_pretrained(
            folder, config=configuration, trust_remote_code=False, weights_only=True, output_loading_info=True
        )
    except Exception as error:  # Each format of weights has errors of its own.
        raise FscilError(f"The weights of {source} are damaged, or don't fit its configuration: {error}") from error
    return model.float(), list(report["missing_keys"])


def refuse_missing(source: str, keys: Iterable[str]) -> None:
    if missing := sorted(keys):
        raise FscilError(f"{source} lacks {len(missing)} weights, such as {missing[0]}, which would stay random.")


def _has_useless_pooler(model: Any, missing_keys: Iterable[str]) -> bool:
    """ViT's pooler is a dense layer that served its pretraining, and many checkpoints have no weights for a pooler."""
    return hasattr(getattr(model, "pooler", None), "dense") or any(key.startswith("pooler.") for key in missing_keys)


class ImageEncoder(nn.Module):
    """A model of `transformers`, without the parts that an image's features don't need.

    Attributes:
        pooling: what the last call took as the features, in words.
    """

    def __init__(self, model: Any, pooling: Pooling) -> None:
        super().__init__()
        self.model = model
        self.pooling = ""
        self._wanted_pooling = pooling
        self._has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in model.state_dict())
        self._tokens_before_patches = sum(
            tokens.numel() // tokens.shape[-1]
            for name, tokens in model.state_dict().items()
            if name.endswith(("cls_token", "class_embedding", "register_tokens", "distillation_token"))
        )

    def uses(self, key: str) -> bool:
        """Say whether the features depend on an entry of the model's state dict."""
        if not is_image_and_text(self.model):
            return key in self.model.state_dict()
        is_projection = key.startswith("visual_projection.")
        return key.startswith("vision_model.") or (is_projection and self._wanted_pooling == "auto")

    def forward(self, images: Tensor) -> Tensor:
        output = self._run(images)
        if self._wanted_pooling == "auto":
            if "image_embeds" in output:
                self.pooling = "image embedding"
                return output.image_embeds
            if "pooler_output" in output:
                self.pooling = "image embedding" if is_image_and_text(self.model) else "the model's own pooler"
                return output.pooler_output.flatten(1)
        return self._pool(output.last_hidden_state)

    def _run(self, images: Tensor) -> Any:
        if not is_image_and_text(self.model):
            encode = self.model.forward
        elif self._wanted_pooling == "auto":
            encode = self.model.get_image_features
        else:
            encode = self.model.vision_model.forward
        arguments = {"pixel_values": images.contiguous()}
        if "interpolate_pos_encoding" in inspect.signature(encode).parameters:
            return encode(**arguments, interpolate_pos_encoding=True)  # This allows any image size.
        return encode(**arguments)

    def _pool(self, last_layer: Tensor) -> Tensor:
        if self._wanted_pooling == "token" and not self._has_class_token:
            raise FscilError("This model has no class token. Set pool to auto or average.")
        if self._has_class_token and self._wanted_pooling in ("auto", "token") and last_layer.ndim < _FEATURE_MAP_AXES:
            self.pooling = "class token"
            return last_layer[:, 0]
        self.pooling = "average"
        if last_layer.ndim == _FEATURE_MAP_AXES:
            return last_layer.mean((2, 3))
        if self._wanted_pooling == "all-tokens" or not self._tokens_before_patches:
            return last_layer.mean(1)
        self.pooling = "average of the patches"
        return last_layer[:, self._tokens_before_patches :].mean(1)
