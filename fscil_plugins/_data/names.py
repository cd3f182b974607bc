"""The one spelling of class names and file names, and which names are nearly the same."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from loguru import logger

from .._common.errors import FscilError, listing

_SEPARATORS = re.compile(r"[\s_.,'\u2019\u2010-\u2015-]+")
_WHOLE_NUMBER = re.compile(r"\s*0*(-?\d+)(?:[.,]0+)?\s*")
_ACCENTS_AND_INVISIBLES = re.compile(r"[\x00-\x08\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_DIGITS = re.compile(r"-?[0-9]{1,100}")
_SHORTEST_PLURAL = 4

# What programs and people write for a missing label, in lower case.
_NO_LABELS = {"nan", "null", "n/a", "<na>", "?", "-", "unlabeled", "unlabelled"}


def normal_name(name: str) -> str:
    """Return a name in Unicode's NFC form, since macOS and other systems spell accents with different code points."""
    return unicodedata.normalize("NFC", name)


def in_class_order(names: Iterable[str]) -> list[str]:
    """Return each name once: in the order of the numbers if all are whole numbers, and else in name order."""
    distinct = sorted(set(names))
    return sorted(distinct, key=int) if all(map(_DIGITS.fullmatch, distinct)) else distinct


def _loose_spelling(name: str) -> str:
    """Return what is left of a name without its case, accents, spacing, leading zeros and plural s."""
    if number := _WHOLE_NUMBER.fullmatch(name):
        return number[1]
    letters = _ACCENTS_AND_INVISIBLES.sub("", unicodedata.normalize("NFKD", name)).casefold()
    if any(character.isalpha() for character in letters):  # Otherwise 1.5 would equal 15, and -1 would equal 1.
        letters = _SEPARATORS.sub("", letters)
    return letters.removesuffix("s") if len(letters) >= _SHORTEST_PLURAL else letters


def refuse_mistaken_names(places: Mapping[str, str], accepted: Collection[str] = ()) -> None:
    """Refuse names that stand for a missing label, and names that differ only in case or in the spaces around them.

    `places` has each class that a model will have, with where a user finds it, or "". A fault needs a name that isn't
    among those `accepted` before.
    """

    def shown(name: str) -> str:
        return f"'{name}' ({places[name]})" if places[name] else f"'{name}'"

    groups: dict[str, list[str]] = {}
    for name in places:
        groups.setdefault(name.strip().lower(), []).append(name)
    new_groups = {key: names for key, names in groups.items() if not all(name in accepted for name in names)}
    if missing := [shown(name) for key, names in new_groups.items() if key in _NO_LABELS for name in names]:
        raise FscilError(
            f"{listing(missing)} may stand for a missing label. Label or remove those photos. If it is a class, pass "
            "--keep-names."
        )
    if twins := [" and ".join(map(shown, names)) for names in new_groups.values() if len(names) > 1]:
        raise FscilError(
            f"These names differ only in case or spaces: {listing(twins)}. Spell them alike. If they are different "
            "classes, pass --keep-names."
        )


def warn_of_similar_names(names: Iterable[str], known: Iterable[str] = ()) -> None:
    """Point out each name that is nearly one of the others, or nearly a known one."""
    first_by_spelling = {_loose_spelling(name): name for name in known}
    pairs = []
    for name in names:
        first = first_by_spelling.setdefault(_loose_spelling(name), name)
        if first != name:
            pairs.append(f"'{name}' and '{first}'")
    if pairs:
        logger.warning("These names are nearly the same, and count as different classes: {}.", listing(pairs))
