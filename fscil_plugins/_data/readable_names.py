"""Turns what data sets call their classes into the words that people, and a text side, read."""

import collections
import functools
import re
from collections.abc import Sequence

_WORDNET_ID = re.compile(r"n[0-9]{8}")
_LEADING_NUMBER = re.compile(r"^[0-9]+\.(?=[^\W\d])")


def readable_names(ids: Sequence[str]) -> list[str]:
    """Return the words for classes such as `n01532829`, `001.Black_footed_Albatross` and `maple_tree`.

    Classes that would get the same words keep their ids.
    """
    names = list(map(in_words, ids))
    counts = collections.Counter(names)
    return [name if counts[name] == 1 else class_id for name, class_id in zip(names, ids, strict=True)]


def in_words(name: str) -> str:
    """Look up a WordNet id of ImageNet, or else drop a leading number and the underscores."""
    if _WORDNET_ID.fullmatch(name):
        return _wordnet_synonyms().get(name, name).partition(",")[0]
    return " ".join(_LEADING_NUMBER.sub("", name).replace("_", " ").split()) or name


@functools.cache
def _wordnet_synonyms() -> dict[str, str]:
    from timm.data import ImageNetInfo

    synonyms: dict[str, str] = ImageNetInfo("imagenet-21k-goog").label_descriptions(as_dict=True)
    return synonyms
