"""Finds plugins, presets and studies by name, and imports only those that are asked for.

Listing goes through `importlib.metadata`: pluggy's own loader imports every plugin and hides duplicate names.
"""

import difflib
import functools
from collections.abc import Iterable, Sequence
from importlib import metadata

import attrs

__all__ = ["GROUPS", "KINDS", "Entry", "RegistryError", "entries", "find", "is_installed", "suggest"]

# The kinds of plugin. Each has a base class of the same name in `fscil_plugins`.
KINDS = ("dataset", "backbone", "trainer", "wrapper", "classifier", "aggregator", "metric", "observer")

# The entry-point group of each kind of plugin, and those of presets and studies, which aren't plugins.
GROUPS = {kind: f"fscil.{kind}s" for kind in KINDS} | {"preset": "fscil.presets", "study": "fscil.studies"}

_MOST_NAMES_SHOWN = 50


class RegistryError(Exception):
    """A name is unknown or ambiguous, or what it names can't be imported."""


@attrs.frozen
class Entry:
    """One installed entry point, which hasn't been imported yet. `kind` is a key of `GROUPS`."""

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

    @functools.cached_property
    def top_level_modules(self) -> frozenset[str]:
        """The modules and packages that its package installed, as far as the installer recorded them."""
        files = self.point.dist.files if self.point.dist else None
        modules = [file for file in files or () if file.suffix in (".py", ".so", ".pyd")]
        return frozenset(module.parts[0].partition(".")[0] for module in modules)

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
    installed = []
    for kind, group in GROUPS.items():
        for point in sorted(points.select(group=group), key=lambda point: point.name):
            installed.append(Entry(kind, point))
    return tuple(installed)


def entries(kinds: Sequence[str] = tuple(GROUPS)) -> list[Entry]:
    """Return every installed entry of these kinds, duplicates included."""
    return [entry for entry in _installed() if entry.kind in kinds]


def is_installed(name: str, kinds: Sequence[str]) -> bool:
    return any(entry.name == name for entry in entries(kinds))


def suggest(mistyped: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a mistyped one, or else all the known names."""
    by_lower_case = {name.lower(): name for name in known}
    if not by_lower_case:
        return "There are none."
    if nearest := difflib.get_close_matches(mistyped.lower(), by_lower_case, n=1, cutoff=0.5):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    names = sorted(by_lower_case.values())
    if len(names) > _MOST_NAMES_SHOWN:
        names = [*names[:_MOST_NAMES_SHOWN], "..."]
    return f"Choose from: {', '.join(names)}."


def find(name: str, kinds: Sequence[str], noun: str = "plugin") -> Entry:
    """Return the one entry of these kinds that has this name. Errors call it a `noun`."""
    candidates = entries(kinds)
    found = [entry for entry in candidates if entry.name == name]
    if len(found) == 1:
        return found[0]
    if found:
        owners = " and ".join(f"{entry.package} (a {entry.kind})" for entry in found)
        raise RegistryError(f"The name '{name}' is claimed by {owners}. Uninstall or rename one.")
    if other_kinds := [entry.kind for entry in entries() if entry.name == name]:
        raise RegistryError(f"'{name}' is a {other_kinds[0]}, and can't be used as a {noun}. See `fscil plugins`.")
    raise RegistryError(f"Unknown {noun} '{name}'. {suggest(name, (entry.name for entry in candidates))}")
