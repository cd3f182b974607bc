"""Finds plugins, presets and studies by name, and imports only those that are asked for.

Listing goes through `importlib.metadata`: pluggy's own loader imports every plugin and hides duplicate names.
"""

import difflib
import functools
from collections.abc import Iterable, Sequence
from importlib import metadata

import attrs

__all__ = ["GROUPS", "Entry", "RegistryError", "entries", "find", "suggest"]

GROUPS = {
    "dataset": "fscil.datasets",
    "backbone": "fscil.backbones",
    "trainer": "fscil.trainers",
    "classifier": "fscil.classifiers",
    "aggregator": "fscil.aggregators",
    "observer": "fscil.observers",
    "preset": "fscil.presets",
    "study": "fscil.studies",
}

_MOST_SHOWN = 50


class RegistryError(Exception):
    """A name is unknown or ambiguous, or what it names can't be imported."""


@attrs.frozen
class Entry:
    """One entry point, not yet imported."""

    kind: str
    point: metadata.EntryPoint

    @property
    def name(self) -> str:
        return self.point.name

    @property
    def package(self) -> str:
        return self.point.dist.name if self.point.dist else ""

    @property
    def version(self) -> str:
        return self.point.dist.version if self.point.dist else ""

    def load(self) -> object:
        """Import the entry's object, or raise `RegistryError` with the reason."""
        try:
            return self.point.load()
        except (Exception, SystemExit) as error:
            raise RegistryError(
                f"The {self.kind} '{self.name}' of {self.package} is broken: {type(error).__name__}: {error}. "
                f"Mend or uninstall {self.package}."
            ) from error


@functools.cache
def _installed() -> tuple[Entry, ...]:
    points = metadata.entry_points()
    return tuple(
        Entry(kind, point)
        for kind, group in GROUPS.items()
        for point in sorted(points.select(group=group), key=lambda point: point.name)
    )


def entries(kinds: Sequence[str] = tuple(GROUPS)) -> list[Entry]:
    """Every installed entry of these kinds, duplicates included."""
    return [entry for entry in _installed() if entry.kind in kinds]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to a mistyped one, or else with all of them."""
    names = {candidate.lower(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return f"Did you mean '{names[close[0]]}'?"
    shown = sorted(names.values())[:_MOST_SHOWN] + ["..."] * (len(names) > _MOST_SHOWN)
    return f"Choose from: {', '.join(shown)}." if names else "There are none."


def find(name: str, kinds: Sequence[str], what: str = "plugin") -> Entry:
    """The one entry of these kinds with this name. `what` is the word for it in errors."""
    candidates = entries(kinds)
    found = [entry for entry in candidates if entry.name == name]
    if not found:
        if others := [entry.kind for entry in entries() if entry.name == name]:
            raise RegistryError(f"'{name}' is a {others[0]}, and can't be used as a {what}. See `fscil plugins`.")
        raise RegistryError(f"Unknown {what} '{name}'. {suggest(name, (entry.name for entry in candidates))}")
    if len(found) > 1:
        owners = " and ".join(f"{entry.package} (a {entry.kind})" for entry in found)
        raise RegistryError(f"The name '{name}' is claimed by {owners}. Uninstall or rename one.")
    return found[0]
