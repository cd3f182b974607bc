"""Turns settings into a checked job. Whatever can be refused is refused here, before any heavy work."""

import functools
from pathlib import Path
from typing import Any

import attrs

from .._common.digests import digest_of
from .._common.references import name_in
from .._common.settings import Role, Settings
from .._data.features_file import ExportedFeatures
from .._data.items import Data, ids_of
from .._engine.encoding.text_side import check_text_sides
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._engine.names import NameFeatures
from .._engine.networks.branch import Branch
from .._plugins.composition import Composition, compose
from .._plugins.member import Member
from .._plugins.selection import Selection, alias_of
from .branches import branches_of, checked_branch_notes, files_of, notes_on_pretraining
from .datasets import has_images, plugin_references
from .made_with import Texts, source_names
from .measuring import declared_figures
from .run_data import RunData
from .shared_work import SharedWork
from .split import Split

# A result has these settings as they turned out, and under "asked" as the user gave them.
SETTLED_BY_DATA = ("protocol", "base", "ways", "shots", "sessions")


@attrs.frozen(eq=False, kw_only=True)
class Job:
    """A benchmark run that is ready to start: its data is open and divided, and its plugins and weights are found.

    Attributes:
        opened: its data, with the plugins, the protocol and the lists.
        data: the items that its splits divide.
        data_digest: a digest of the data's content.
        splits: the division of the data for each seed.
        preset_texts: the source of its preset, if that is a file.
        branch_notes: what the backbones and their trainers want the result to say.
        caveats: what every table should say about the test images.
        spare_bytes: what its plugins leave of the memory limit.
        fresh_token: the token of `--fresh`, as `CacheEntry` describes it.
    """

    settings: Settings
    opened: RunData
    data: Data
    data_digest: str
    splits: dict[int, Split]
    composition: Composition
    branches: list[Branch]
    preset_texts: Texts
    branch_notes: list[str]
    caveats: list[str]
    spare_bytes: int
    hardware: Hardware
    fresh_token: str | None

    @functools.cached_property
    def data_key(self) -> str:
        """A digest of the data and its division, in which no name or path counts."""
        parts = self.data.parts if isinstance(self.data, ExportedFeatures) else None
        splits = [(seed, split.digest, split.total_classes) for seed, split in self.splits.items()]
        settings = self.settings
        plugins = {setting: member.fingerprint.digest() for setting, member in self.opened.plugins.items()}
        # What is held out decides a result's notes. Another data set's classes are nothing to the real run.
        held_out = self.opened.held_out_names if settings.validate or not settings.validation_dataset else []
        others = [plugins.get("novel_dataset"), settings.validate and plugins.get("validation_dataset"), held_out]
        own = [plugins.get("dataset"), settings.draw, settings.validate, settings.train_seed]
        return digest_of(self.data_digest, parts, splits, *own, *filter(None, others))

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that its figures depend on, except for the hardware."""
        members = self.composition.members
        aliases = (
            [member.alias for member in members] if "aliases" in self.composition.aggregator.plugin.reads else None
        )
        plugins = [(member.stream, member.fingerprint.digest()) for member in members]
        return digest_of(self.data_key, plugins, aliases, [branch.recipe for branch in self.branches])

    @property
    def members(self) -> list[Member[Any]]:
        """All its plugins, with those of its data."""
        return [*self.composition.members, *self.opened.plugins.values()]

    def with_typed_paths(self, value: Any) -> Any:
        """Return JSON without any path that the user didn't type."""
        return self.settings.with_typed_paths(value, files_of(self.members, self.branches))

    def as_json(self) -> dict[str, Any]:
        """Return the result's `config`, which has the settings as they turned out."""
        split = next(iter(self.splits.values()))
        base, ways = split.session_sizes[:2]
        data, benchmark, lists = self.opened.data, self.opened.benchmark, self.opened.lists
        protocol_of_file = data.protocol if isinstance(data, ExportedFeatures) else None
        has_order_file = isinstance(self.settings.class_order, Path)
        config = {
            "plugins": self.composition.label,
            "preset": self.settings.preset,
            **self.settings.as_json(Role.DATA),
            "protocol": name_in(self.settings.protocol) if self.settings.protocol else protocol_of_file,
            "base": base,
            "ways": ways,
            "shots": "all" if self.settings.shots == "all" else split.shots,
            "sessions": len(split.session_sizes) - 1,
            "asked": {name: value for name in SETTLED_BY_DATA if (value := getattr(self.settings, name)) is not None},
            "standard": benchmark and {name: getattr(benchmark, name) for name in ("base", "ways", "shots")},
            "full_sessions": self._full_sessions(split),
            "order_digest": digest_of(ids_of(self.data, split.classes)) if has_order_file else None,
            **self.opened.as_json(),
            "data_digest": self.data_digest,
            "lists_digest": digest_of(lists.sessions, lists.test) if lists and self.settings.index_list else None,
            "seeds": list(self.splits),
            **self.settings.as_json(Role.COMPUTATION),
            "device": self.hardware.name,
            "precision": self.hardware.precision,
            "metrics": declared_figures(self.composition.metrics),
            "members": [member.as_json() for member in self.composition.members],
            "sources": source_names(self.composition.members),
            "backbones": {branch.alias: branch.as_json() for branch in self.branches},
        }
        return self.with_typed_paths(config | {"key": self.key})

    def _full_sessions(self, split: Split) -> int:
        """Return the number of later sessions that the run would have without `--sessions`."""
        base, ways, *_ = split.session_sizes
        benchmark = self.opened.benchmark
        follows_benchmark = benchmark and (base, ways) == (benchmark.base, benchmark.ways)
        if self.settings.sessions is None or follows_benchmark or self.data.first_novel or self.opened.held_out:
            return len(split.planned_sizes) - 1
        return (len(self.data.classes) - base) // ways

    def notes(self) -> list[str]:
        """Return what the result should say about the data and the pretrained weights."""
        lists = self.opened.lists if self.data is self.opened.data else None
        notes = [*self.data.notes, *(lists.notes if lists else ()), *self.branch_notes]
        notes += notes_on_pretraining(self.branches, self.opened.benchmark, self.opened.novel_benchmark)
        if self.settings.train_seed is not None and any(branch.trainer for branch in self.branches):
            notes.append("All seeds share one trained network, so intervals leave out the variation of training.")
        notes += [
            f"'{classifier.alias}' is transductive: it sees all of a session's test images together."
            for classifier in self.composition.classifiers
            if classifier.plugin.transductive
        ]
        return notes

    def engine(self, seed: int) -> Engine:
        """Return a new engine for one of its seeds."""
        engine = Engine(
            self.composition,
            self.branches,
            self.hardware,
            seed,
            self.fresh_token,
            train_seed=self.settings.train_seed,
            total_classes=self.splits[seed].total_classes,
        )
        engine.names = NameFeatures.of(self.data)
        return engine


def prepare(settings: Settings, shared: SharedWork, *, data: Data | None = None) -> Job:
    """Check the settings, and make them into a job. `data`, if it is given, stands for `settings.dataset`."""
    on_images = has_images(settings.dataset) if data is None else data.features is None
    selection, composition = _plugins_of(settings, shared, on_images=on_images)
    hardware = Hardware.choose(settings.device, settings.precision)

    opened = shared.run_data(settings, shared.data_plugins(settings, options_for_dataset(settings, selection)), data)
    data = opened.data_for(settings)
    if on_images and data.features is not None:  # Only loading shows that a plugin gives features.
        selection, composition = _plugins_of(settings, shared, on_images=False)
    splits = {seed: shared.split(settings, opened, seed) for seed in settings.seeds}
    first_split = splits[settings.seeds[0]]

    branches = branches_of(composition, opened.benchmark, shared)
    branch_notes = checked_branch_notes(branches, data, splits.values(), settings)
    check_text_sides(composition, branches, NameFeatures.of(data))
    if settings.shots == 0:
        composition.check_learns_names_alone()
    if data.features is None:
        dimensions = sum(branch.weights.dimensions for branch in branches)
    else:
        dimensions = data.features.shape[1]
    spare_bytes = check_memory(composition, len(first_split.classes), dimensions, len(first_split.test))
    caveats = [caveat for split in splits.values() for caveat in shared.leak_finder(data).caveats(split, branches)]
    return Job(
        settings=settings.with_paths_of_preset(selection.options),
        opened=opened,
        data=data,
        data_digest=shared.data_digest(settings, opened, first_split),
        splits=splits,
        composition=composition,
        branches=branches,
        preset_texts=selection.preset_texts,
        branch_notes=branch_notes,
        caveats=caveats,
        spare_bytes=spare_bytes,
        hardware=hardware,
        fresh_token=shared.fresh_token if settings.fresh else None,
    )


def _plugins_of(settings: Settings, shared: SharedWork, *, on_images: bool) -> tuple[Selection, Composition]:
    selection = shared.selection(settings, on_images=on_images)
    for_dataset = options_for_dataset(settings, selection)
    for_plugins = {key: value for key, value in settings.set.items() if key not in for_dataset}
    composition = compose(selection, for_plugins, on_images=on_images)
    declared_figures(composition.metrics)  # It refuses faulty ones.
    return selection, composition


def options_for_dataset(settings: Settings, selection: Selection) -> dict[str, Any]:
    """Return the options whose alias is the name of a data set plugin. Another plugin of that alias comes first."""
    names = set(map(name_in, plugin_references(settings).values())) - selection.classes.keys()
    return {key: value for key, value in settings.set.items() if alias_of(key) in names}


def applicable_options(settings: Settings, selection: Selection) -> dict[str, Any]:
    """Return the options that are for the selected plugins or for the data set."""
    return selection.applicable(settings.set) | options_for_dataset(settings, selection)
