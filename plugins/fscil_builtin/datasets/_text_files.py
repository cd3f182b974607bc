"""Reads the text files that list a data set's classes and images."""

from pathlib import Path


def read_lines(path: Path) -> list[str]:
    """Return the lines that aren't blank, without the space around them."""
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def read_table(path: Path) -> dict[str, str]:
    """Read a file in which each line holds an id and a value. The value may have spaces."""
    return dict(line.split(maxsplit=1) for line in read_lines(path))
