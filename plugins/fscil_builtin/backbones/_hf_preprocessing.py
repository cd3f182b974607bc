"""Turns an image processor of `transformers` into a `Preprocessing`."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from PIL import Image

from fscil_plugins import Preprocessing

_USUAL_SIZE = 224

# ConvNeXt's processor crops only below this size, and squashes larger images.
_SMALLEST_SQUASHED_SIZE = 384

# The mean difference, in units of the network's input, up to which a processor counts as followed.
_TOLERANCE = 0.05


def preprocessing_of(folder: Path) -> tuple[Preprocessing, list[str]]:
    """Return a model's own test transform, with a note if its processor does more than `Preprocessing` can."""
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    is_normalised = getattr(processor, "do_normalize", False)
    preprocessing = attrs.evolve(
        _geometry(processor),
        interpolation=Image.Resampling(int(processor.resample)).name.lower(),
        mean=_per_channel(processor.image_mean if is_normalised else 0.0),
        std=_per_channel(processor.image_std if is_normalised else 1.0),
        whole_if_small=True,
        round_down=True,
    )
    if _follows(preprocessing, processor):
        return preprocessing, []
    return preprocessing, [f"{type(processor).__name__} does more than resize, crop and normalise. That is left out."]


def guessed_preprocessing(configuration: Any) -> tuple[Preprocessing, list[str]]:
    """Return a transform for a model that has no processor, with a note that says so."""
    size = getattr(getattr(configuration, "vision_config", configuration), "image_size", None)
    if not isinstance(size, int):
        size = _USUAL_SIZE
    note = "The model has no preprocessor_config.json, so it gets ImageNet's mean and std unless its options set them."
    return Preprocessing(size=size, resize=size, whole_if_small=True), [note]


def _geometry(processor: Any) -> Preprocessing:
    short_side = processor.size.get("shortest_edge")
    resize = short_side or processor.size.get("height") or _USUAL_SIZE
    crop_share = getattr(processor, "crop_pct", None)
    if short_side and crop_share:
        if short_side >= _SMALLEST_SQUASHED_SIZE:
            return Preprocessing(size=short_side, resize=short_side, squash=True)
        return Preprocessing(size=short_side, resize=int(short_side / crop_share))
    size = processor.crop_size["height"] if getattr(processor, "do_center_crop", False) else resize
    return Preprocessing(size=size, resize=max(size, resize), squash=not short_side)


def _per_channel(values: Any) -> tuple[float, ...]:
    return tuple(np.broadcast_to(values, 3).tolist())


def _follows(preprocessing: Preprocessing, processor: Any) -> bool:
    """Compare the two on a wide image of colour gradients."""
    from torchvision.transforms import functional

    rows, columns = np.mgrid[:510, :765]
    image = Image.fromarray(np.stack([rows // 2, columns // 3, 255 - columns // 3], axis=2).astype(np.uint8))
    (theirs,) = processor(image, return_tensors="pt")["pixel_values"]

    resized = functional.resize(image, [preprocessing.resize] * (2 if preprocessing.squash else 1))
    crop = functional.to_tensor(functional.center_crop(resized, [preprocessing.size] * 2))
    ours = functional.normalize(crop, preprocessing.mean, preprocessing.std)
    return theirs.shape == ours.shape and bool(torch.abs(theirs - ours).mean() < _TOLERANCE)
