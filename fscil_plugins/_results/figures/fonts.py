"""Finds fonts for the characters of users' names that Matplotlib's own font lacks."""

import contextlib
import functools
import logging
from collections.abc import Iterator

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# This font has every character, but draws one placeholder for a whole script.
_PLACEHOLDER_FONTS = ("Last Resort", ".LastResort", "LastResort")


def add_fallback_fonts(figure: Figure) -> set[str]:
    """Give each text of a figure fonts for all its characters. Return the characters that no installed font has."""
    undrawable = set()
    for text in figure.findobj(Text):
        usual_font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = [character for character in text.get_text() if not _has(usual_font, character)]
        families = {character: _family_with(character) for character in lacking}
        undrawable |= {character for character, family in families.items() if family is None}
        if fallbacks := list(dict.fromkeys(filter(None, families.values()))):
            text.set_fontfamily([*text.get_fontfamily(), *fallbacks])
    return undrawable


def _has(font: FT2Font, character: str) -> bool:
    return character == "\n" or font.get_char_index(ord(character)) != 0


def _family_with(character: str) -> str | None:
    return next((family for family, characters in _installed_fonts() if ord(character) in characters), None)


@functools.cache
def _installed_fonts() -> list[tuple[str, frozenset[int]]]:
    """Return each font family by name, with the characters of its regular face."""
    manager = font_manager.fontManager
    # Matplotlib lists the system's fonts only once, and so misses one that the user installs for this very purpose.
    for file in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError):
            manager.addfont(file)
    families = sorted({font.name for font in manager.ttflist if not font.name.startswith(_PLACEHOLDER_FONTS)})
    log = logging.getLogger(font_manager.__name__)
    level = log.level
    log.setLevel(logging.ERROR)  # It would warn of each family that has no regular face.
    try:
        return [(family, frozenset(_characters_of(family))) for family in families]
    finally:
        log.setLevel(level)


def _characters_of(family: str) -> Iterator[int]:
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # The font is gone, or has only bitmaps.
        file = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        yield from font_manager.get_font(file).get_charmap()
