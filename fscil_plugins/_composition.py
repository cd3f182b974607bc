"""Reads `--plugins` and `--set`, and refuses compositions that can't work."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs

import fscil_registry as registry

from . import _defaults
from ._errors import FscilError
from ._loading import Origin, locate
from ._member import Member
from ._options import options_of
from ._plugin import Aggregator, Backbone, Classifier, Method, Observer, Plugin, Trainer

Plugins = str | Sequence[str | Plugin | type[Plugin]]


@attrs.frozen
class Part:
    """A backbone and its trainer."""

    backbone: Member[Backbone]
    trainer: Member[Trainer] | None

    @property
    def members(self) -> list[Member[Any]]:
        return [self.backbone, self.trainer] if self.trainer else [self.backbone]


@attrs.frozen
class Composition:
    members: tuple[Member[Any], ...]

    def _of(self, kind: type[Plugin]) -> list[Member[Any]]:
        return [member for member in self.members if isinstance(member.plugin, kind)]

    @property
    def parts(self) -> list[Part]:
        return [
            Part(member, after if after and isinstance(after.plugin, Trainer) else None)
            for member, after in zip(self.members, (*self.members[1:], None), strict=True)
            if isinstance(member.plugin, Backbone)
        ]

    @property
    def classifiers(self) -> list[Member[Classifier]]:
        return [m for m in self._of(Classifier) if not isinstance(m.plugin, Method) or m.plugin.classify]

    @property
    def aggregator(self) -> Member[Aggregator]:
        return self._of(Aggregator)[0]

    @property
    def observers(self) -> list[Member[Observer]]:
        return self._of(Observer)

    @property
    def label(self) -> str:
        """As `--plugins` would say it."""
        names = [m.alias if m.alias == m.origin.name else f"{m.alias}={m.origin.name}" for m in self.members]
        return ",".join(name for name in names if name != _defaults.AGGREGATOR)

    def fresh(self) -> "Composition":
        return Composition(tuple(member.fresh() for member in self.members))

    def part_of(self, member: Member[Any]) -> int | None:
        """Which part a member trains, if any."""
        return next((index for index, part in enumerate(self.parts) if part.trainer is member), None)


@attrs.frozen
class Named:
    alias: str
    origin: Origin
    options: dict[str, object] = attrs.field(factory=dict)


def read_plugins(plugins: Plugins) -> list[Named]:
    named = []
    for item in [plugins] if isinstance(plugins, str) else plugins:
        if isinstance(item, str):
            for text in filter(str.strip, item.split(",")):
                alias, _, name = text.rpartition("=")
                origin = locate(name.strip())
                named.append(Named(alias.strip() or origin.name, origin))
        else:
            origin = locate(item)
            options = {} if isinstance(item, type) else {name: getattr(item, name) for name in options_of(origin.cls)}
            named.append(Named(origin.name, origin, options))
    return named


def compose(
    plugins: Plugins, options: Mapping[str, object], *, images: bool, required: Collection[str] = ()
) -> Composition:
    """Create and check the members. Options of absent aliases are passed over, unless they are `required`."""
    named = read_plugins(plugins)
    kinds = [item.origin.kind for item in named]
    if images and "backbone" not in kinds:
        named = read_plugins(_defaults.BACKBONE) + named
    if "aggregator" not in kinds:
        named += read_plugins(_defaults.AGGREGATOR)
    by_alias = {item.alias: item for item in named}
    for item in named:
        if by_alias[item.alias] is not item:
            raise FscilError(f"'{item.alias}' appears twice. Give one an alias, as in other={item.origin.name}.")
    for key, value in options.items():
        alias, _, name = key.rpartition(".")
        if not alias:
            raise FscilError(f"'{key}' names no plugin. Write an option as ALIAS.OPTION=VALUE.")
        if alias in by_alias:
            by_alias[alias].options[name.replace("-", "_")] = value
        elif key in required:
            raise FscilError(f"'{key}' is for '{alias}', which is not in the run. {registry.suggest(alias, by_alias)}")
    composition = Composition(tuple(Member(item.alias, item.origin, item.options) for item in named))
    _check_roles(composition, images)
    _check_needs(composition)
    return composition


def _check_roles(composition: Composition, images: bool) -> None:
    for member in composition.members:
        kind = member.origin.kind
        if kind == "dataset":
            raise FscilError(f"'{member.alias}' is a data set. Give it as the dataset, not among the plugins.")
        if kind in ("backbone", "trainer") and not images:
            raise FscilError(f"The data is features already, so it takes no {kind}. Leave out '{member.alias}'.")
        if kind == "trainer" and composition.part_of(member) is None:
            raise FscilError(f"The trainer '{member.alias}' must come right after the backbone that it trains.")
    for part in composition.parts:
        if part.backbone.plugin.untrained and not part.trainer:
            raise FscilError(f"'{part.backbone.alias}' has random weights. Name a trainer right after it.")
    if not composition.classifiers:
        names = ", ".join(entry.name for entry in registry.entries(["classifier"]))
        raise FscilError(f"The plugins include no classifier. Add one of: {names}.")
    aggregators = [member.alias for member in composition.members if member.origin.kind == "aggregator"]
    if len(aggregators) > 1:
        raise FscilError(f"A run takes one aggregator, not {' and '.join(aggregators)}.")


def _check_needs(composition: Composition) -> None:
    parts = composition.parts
    for member in composition.classifiers:
        if composition.part_of(member) is not None:
            continue
        exports = parts[0].trainer.plugin.exports if len(parts) == 1 and parts[0].trainer else ()
        for need in member.plugin.needs:
            if need == "images" and len(parts) != 1:
                raise FscilError(f"With these options '{member.alias}' needs images and exactly one backbone.")
            if need != "images" and need not in exports:
                raise FscilError(
                    f"With these options '{member.alias}' needs a trained {need}: use exactly one backbone, followed "
                    "by a trainer that exports one."
                )
