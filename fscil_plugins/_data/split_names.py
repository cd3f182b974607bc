"""Recognises what people call the parts of a data set, such as `training`, `seg_test` and `ValSet`."""

import re
from typing import Literal

Part = Literal["train", "validation", "test"]

_WORDS: dict[Part, set[str]] = {
    "train": {"train", "training", "trn", "trainval"},
    "validation": {"val", "valid", "validate", "validation", "dev"},
    "test": {"test", "testing", "tst", "eval", "evaluation", "holdout"},
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDING = re.compile(r"(?:set|data|dataset|images|imgs|split)$")


def part_named(name: str) -> Part | None:
    """Return the part that a folder's name or a table's cell stands for, or None if it is another name."""
    words = {_ENDING.sub("", word) for word in words_of(name)}
    return next((part for part, known_words in _WORDS.items() if words & known_words), None)


def is_just_a_part(name: str) -> bool:
    """Say whether a name is a part's and no more, unlike "test shot"."""
    return any(_ENDING.sub("", name.lower()).strip(" _-") in words for words in _WORDS.values())


def words_of(name: str) -> set[str]:
    """Return the words of a name such as `isTrain` or `review_status`, in lower case."""
    return {word.lower() for word in _WORD.findall(name)}
