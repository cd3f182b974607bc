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
    words = {_ENDING.sub("", word.lower()) for word in _WORD.findall(name)}
    return next((part for part, known_words in _WORDS.items() if words & known_words), None)
