"""Divides a grid among jobs that share one folder."""

import re

import attrs

from .._common.errors import FscilError


@attrs.frozen
class Shard:
    """The `number`, from 1, of one of `count` jobs."""

    number: int
    count: int

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise FscilError(f"A shard is K/N, with K from 1 to N, and not {text!r}.")
        return cls(int(match[1]), int(match[2]))
