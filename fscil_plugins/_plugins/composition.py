"""Instantiates the selected plugins with their options, and refuses a composition that can't work."""

import collections
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs

import fscil_registry as registry

from .._common import defaults
from .._common.errors import FscilError
from .._common.options import option_key
from .kinds import Aggregator, Backbone, Classifier, Method, Metric, Observer, Trainer, Wrapper, exports_needed_by
from .member import Member
from .plugin import Plugin
from .selection import BRANCH_KINDS, Selection


@attrs.frozen
class Composition:
    """The plugin instances of one run or model, in the order in which the user listed them."""

    members: tuple[Member[Any], ...]

    def _members_of(self, base_class: type[Plugin]) -> list[Member[Any]]:
        return [member for member in self.members if isinstance(member.plugin, base_class)]

    @property
    def backbones(self) -> list[Member[Backbone]]:
        return self._members_of(Backbone)

    @property
    def classifiers(self) -> list[Member[Classifier]]:
        """The members that take part in predictions, which include methods unless they are told not to."""
        return [member for member in self._members_of(Classifier) if _classifies(member.plugin)]

    @property
    def readers_of_names(self) -> list[Member[Classifier]]:
        """The classifiers that need the features of the class names."""
        return [member for member in self.classifiers if "name_features" in member.plugin.needs]

    def check_learns_names_alone(self) -> None:
        """Refuse classes without images, unless all classifiers can learn them."""
        for member in self.classifiers:
            if member not in self.readers_of_names or not member.implements("add_names"):
                raise FscilError(
                    f"'{member.alias}' can't learn a class from its name alone. Give each class an image, or use "
                    "only heads that can, such as whitened-text."
                )

    @property
    def aggregator(self) -> Member[Aggregator]:
        return self._members_of(Aggregator)[0]

    @property
    def metrics(self) -> list[Member[Metric]]:
        return self._members_of(Metric)

    @property
    def observers(self) -> list[Member[Observer]]:
        return self._members_of(Observer)

    @property
    def label(self) -> str:
        """The composition as `--plugins` would take it, without its metrics, which are no part of the method."""
        items = []
        for member in self.members:
            if member.kind == "metric":
                continue
            name = member.plugin_class.name
            if member.alias != name:
                items.append(f"{member.alias}={name}")
            elif name != defaults.AGGREGATOR:
                items.append(name)
        return ",".join(items)

    def trainers_of(self, backbone: Member[Backbone]) -> list[Member[Trainer]]:
        """Return the trainers that are listed right after a backbone."""
        return list(itertools.takewhile(lambda member: member.kind == "trainer", self._members_after(backbone)))

    def wrappers_of(self, backbone: Member[Backbone]) -> list[Member[Wrapper]]:
        """Return the wrappers that are listed right after a backbone and its trainers."""
        after_trainers = self._members_after(backbone)[len(self.trainers_of(backbone)) :]
        return list(itertools.takewhile(lambda member: member.kind == "wrapper", after_trainers))

    def _members_after(self, member: Member[Any]) -> tuple[Member[Any], ...]:
        return self.members[self.members.index(member) + 1 :]

    def backbone_trained_by(self, member: Member[Any]) -> int | None:
        """Return the index among `backbones` of the one that a member trains, or None if it trains none."""
        for index, backbone in enumerate(self.backbones):
            if member in self.trainers_of(backbone):
                return index
        return None

    def fresh_copy(self) -> "Composition":
        """Return new instances of all members, with the same options and no learned state."""
        return Composition(tuple(member.fresh_copy() for member in self.members))


def composition_of(members: Sequence[Member[Any]]) -> Composition:
    """Return the composition of new members. Equal ones are numbered, so that they draw differently."""
    seen: collections.Counter[str] = collections.Counter()
    for member in members:
        key = member.recipe if member.kind in BRANCH_KINDS else member.twin_key
        member.twin = seen[key]
        seen[key] += 1
    return Composition(tuple(members))


def _classifies(plugin: Classifier) -> bool:
    return plugin.classify if isinstance(plugin, Method) else True


def compose(selection: Selection, options: Mapping[str, object], *, on_images: bool) -> Composition:
    """Create and check the members. The user's `options`, by `ALIAS.OPTION`, override the selection's own."""
    composition = _checked_members(selection, options, on_images)
    _check_complete(composition)
    for classifier in composition.classifiers:
        _check_needs(classifier, composition)
    return composition


def compose_backbones(selection: Selection, options: Mapping[str, object]) -> Composition:
    """Return the backbones with their trainers and wrappers alone, which is all that features need."""
    members = _checked_members(selection, options, on_images=True).members
    return Composition(tuple(member for member in members if member.kind in BRANCH_KINDS))


def _checked_members(selection: Selection, options: Mapping[str, object], on_images: bool) -> Composition:
    options_by_alias = _options_by_alias(selection, {**selection.options, **options})
    members = [Member[Any](alias, cls, options_by_alias[alias]) for alias, cls in selection.classes.items()]
    composition = composition_of(members)
    for member in composition.members:
        _check_role(member, composition, on_images)
    for backbone in composition.backbones:
        if backbone.plugin.untrained and not composition.trainers_of(backbone):
            raise FscilError(f"'{backbone.alias}' has random weights. Name a trainer right after it.")
        for trainer, following in itertools.pairwise(composition.trainers_of(backbone)):
            if trainer.implements("train_session"):
                raise FscilError(
                    f"'{trainer.alias}' trains in later sessions, so it must be the last trainer of its backbone. "
                    f"Name it after '{following.alias}'."
                )
    return composition


def _options_by_alias(selection: Selection, options: Mapping[str, object]) -> dict[str, dict[str, object]]:
    by_alias: dict[str, dict[str, object]] = {alias: {} for alias in selection.classes}
    for key, value in options.items():
        alias, _, name = option_key(key).rpartition(".")
        if not alias:
            raise FscilError(f"'{key}' names no plugin. Write an option as ALIAS.OPTION=VALUE.")
        if alias not in by_alias:
            raise FscilError(f"'{key}' is for '{alias}', which is not in the run. {registry.suggest(alias, by_alias)}")
        by_alias[alias][name] = value
    return by_alias


def _check_role(member: Member[Any], composition: Composition, on_images: bool) -> None:
    if member.kind == "dataset":
        raise FscilError(f"'{member.alias}' is a data set. Give it as the dataset, not among the plugins.")
    if member.kind in BRANCH_KINDS and not on_images:
        raise FscilError(f"The data is features already, so it takes no {member.kind}. Leave out '{member.alias}'.")
    if member.kind == "trainer" and composition.backbone_trained_by(member) is None:
        raise FscilError(f"The trainer '{member.alias}' must come right after the backbone that it trains.")
    if member.kind == "wrapper" and not any(member in composition.wrappers_of(one) for one in composition.backbones):
        raise FscilError(
            f"The wrapper '{member.alias}' must come right after its backbone, or after that one's trainers."
        )


def _check_complete(composition: Composition) -> None:
    if not composition.classifiers:
        names = ", ".join(entry.name for entry in registry.entries(["classifier"]))
        raise FscilError(f"The plugins include no classifier. Add one of: {names}.")
    aggregators = [member.alias for member in composition.members if member.kind == "aggregator"]
    if len(aggregators) > 1:
        raise FscilError(f"A run takes one aggregator, not {' and '.join(aggregators)}.")


def _check_needs(classifier: Member[Classifier], composition: Composition) -> None:
    backbones = composition.backbones
    own_index = composition.backbone_trained_by(classifier)
    if own_index is not None:  # A method has its own backbone, and is its own trainer.
        _check_is_last_trainer(classifier, composition.trainers_of(backbones[own_index]))
        _check_unwrapped(classifier, composition.wrappers_of(backbones[own_index]))
        return
    exports: Collection[str] = ()
    if len(backbones) == 1:
        _check_unwrapped(classifier, composition.wrappers_of(backbones[0]))
        if trainers := composition.trainers_of(backbones[0]):
            exports = trainers[-1].plugin.exports
    if "images" in classifier.plugin.needs and len(backbones) != 1:
        raise FscilError(f"With these options '{classifier.alias}' needs images and exactly one backbone.")
    for need in exports_needed_by(classifier.plugin):
        if need not in exports:
            raise FscilError(
                f"With these options '{classifier.alias}' needs a trained {need}: use exactly one backbone, followed "
                "by a trainer that exports one."
            )


def _check_is_last_trainer(method: Member[Any], trainers: list[Member[Trainer]]) -> None:
    if method is not trainers[-1]:
        raise FscilError(
            f"'{method.alias}' can't classify features that '{trainers[-1].alias}' changes after it. Name it last, or "
            f"set {method.alias}.classify=false."
        )


def _check_unwrapped(classifier: Member[Classifier], wrappers: list[Member[Wrapper]]) -> None:
    if wrappers and "images" in classifier.plugin.needs:
        raise FscilError(
            f"With these options '{classifier.alias}' runs the network itself, which would bypass "
            f"'{wrappers[0].alias}'. Leave one of them out."
        )
