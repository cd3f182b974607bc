"""The text tower of a model of `transformers` such as CLIP or SigLIP, with its tokenizer."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from fscil_plugins import FscilError, Pin, Weights

from ._hf_encoder import load_model, read_configuration, refuse_missing, without_tower
from ._hf_files import HubFolder, ModelFolder

# A model has some of these. The settings are fetched last, so a folder that has them has all.
TOKENIZER_SETTINGS = "tokenizer_config.json"
_TOKENIZER_FILES = (
    "tokenizer.json",
    "spiece.model",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "special_tokens_map.json",
    TOKENIZER_SETTINGS,
)


def tokenizer_files(weights: Weights) -> list[Path]:
    """Return those beside the weights, or else those of the weights' revision on Hugging Face."""
    assert weights.file
    folder = ModelFolder(weights.file.parent, weights.source)
    if weights.revision and not folder.find(TOKENIZER_SETTINGS):
        folder = HubFolder(weights.source, Pin(weights.revision))
    files = [file for name in _TOKENIZER_FILES if (file := folder.find(name))]
    if not files or files[-1].name != TOKENIZER_SETTINGS:
        raise FscilError(f"{weights.source} has no {TOKENIZER_SETTINGS}, so its text side can't be used.")
    return files


def load_text_tower(weights: Weights, device: torch.device) -> Callable[[Sequence[str]], Tensor]:
    import transformers

    assert weights.file
    configuration = read_configuration(weights.file.parent, weights.source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_files(weights)[0].parent, trust_remote_code=False)
    model_class = without_tower(configuration, "vision_model")
    model, missing_keys = load_model(model_class, weights.file.parent, weights.source, configuration)
    refuse_missing(weights.source, (key for key in missing_keys if key.startswith("text")))
    model.eval().to(device)
    longest = min(tokenizer.model_max_length, configuration.text_config.max_position_embeddings)

    # SigLIP was trained on lower case, padded to its full length and without a mask. It fails on anything else.
    is_siglip = configuration.model_type == "siglip"

    def encode(sentences: Sequence[str]) -> Tensor:
        tokens = tokenizer(
            [sentence.lower() if is_siglip else sentence for sentence in sentences],
            padding="max_length" if is_siglip else "longest",
            truncation=True,
            max_length=longest,
            return_attention_mask=not is_siglip,
            return_tensors="pt",
        )
        return model.get_text_features(**tokens.to(device)).pooler_output

    return encode
