"""The base class of the backbones that can encode class names too."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from .._common.errors import FscilError
from .._common.files import read_text
from .._common.options import option
from .._data.names import normal_name
from .._data.readable_names import in_words
from .kinds import Backbone, Weights

_PLACE_OF_NAME = "{}"


class TextBackbone(Backbone):
    """A backbone with a text side, whose features of a sentence can be compared with those of images.

    A subclass adds `build_text`. The text side's weights must be among the files that `describe` names.
    """

    templates: tuple[str, ...] = option(
        ("a photo of a {}.", "this is a photo of {}."),
        "The sentences that stand for a class, with {} for its name. Their features are averaged.",
        recipe=False,
    )
    descriptions: Path | None = option(
        None,
        "A JSON file with a list of sentences for each class's name. They count as much as the templates do.",
        recipe=False,
    )

    def has_text(self, weights: Weights) -> bool:
        """Say whether these weights have a text side, for a backbone that takes models of both sorts."""
        return True

    def text_files(self, weights: Weights) -> Sequence[Path]:
        """Return the other files that the text side needs, such as a tokenizer's, and download them if need be.

        Their content counts in the cache. A bundle holds them, and puts them beside `weights.file`.
        """
        return ()

    def build_text(self, weights: Weights, device: torch.device) -> Callable[[Sequence[str]], Tensor]:
        """Return the function from N sentences to their features `[N, D]`. Only a new sentence calls for this."""
        raise NotImplementedError


def sentences_for(backbone: TextBackbone, names: Sequence[str]) -> list[list[list[str]]]:
    """Return for each name its filled templates, and then its descriptions if it has any."""
    if not backbone.templates or not all(_PLACE_OF_NAME in template for template in backbone.templates):
        raise FscilError(
            f"Each template needs a {_PLACE_OF_NAME} for the class's name, and these are {list(backbone.templates)}. "
            'Write those that have commas as a list: ["a photo of a {}, a type of bird."]'
        )
    descriptions = _read_descriptions(backbone.descriptions) if backbone.descriptions else {}
    sentences = []
    for name in names:
        filled = [template.replace(_PLACE_OF_NAME, in_words(name)) for template in backbone.templates]
        described = descriptions.get(_comparable(name))
        sentences.append([filled, described] if described else [filled])
    return sentences


def _comparable(name: str) -> str:
    return in_words(normal_name(name)).casefold()


def _read_descriptions(path: Path) -> dict[str, list[str]]:
    if not path.is_file():
        raise FscilError(f"There is no file {path} of descriptions.")
    form = 'It should look like {"rose": ["A flower with thorns.", ...], ...}.'
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FscilError(f"{path} can't be read as JSON: {error}. {form}") from error
    if not isinstance(document, dict):
        raise FscilError(f"{path} has no class names as its keys. {form}")
    descriptions: dict[str, list[str]] = {}
    for name, value in document.items():
        sentences = value if isinstance(value, list) else [value]
        if not all(isinstance(sentence, str) for sentence in sentences):
            raise FscilError(f"{path} has other things than sentences for '{name}'. {form}")
        descriptions.setdefault(_comparable(name), []).extend(filter(str.strip, sentences))
    return descriptions
