"""Turns settings into a checked job. Whatever can be refused is refused here, before any heavy work."""

import functools
from pathlib import Path
from typing import Any

import attrs

from .._common.digests import digest_of
from .._common.options import options_as_json
from .._common.settings import Role, Settings
from .._data.features_file import ExportedFeatures
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._engine.networks.branch import Branch
from .._plugins.composition import Composition, compose
from .._plugins.kinds import Dataset
from .._plugins.member import Member
from .._plugins.selection import Selection, alias_of
from .branches import branches_of, checked_branch_notes, files_of, notes_on_pretraining
from .datasets import has_images, is_installed
from .made_with import source_names
from .measuring import declared_figures
from .shared_work import SharedWork
from .split import Split

# A result has these settings as they turned out, and under "asked" as the user gave them.
SETTLED_BY_DATA = ("protocol", "base", "ways", "shots", "sessions")


@attrs.frozen(eq=False, kw_only=True)
class Job:
    """A benchmark run that is ready to start: its data is open and divided, and its plugins and weights are found.

    Attributes:
        installed: the data set's plugin, unless the data is a folder, a file or in memory.
        data_digest: a digest of the data's content.
        benchmark: the protocol that the run follows, if it follows one.
        splits: the division of the data for each seed.
        lists: the index lists that it follows, if it follows any.
        branch_notes: what the backbones and their trainers want the result to say.
        caveats: what every table should say about the test images.
        spare_bytes: what its plugins leave of the memory limit.
        fresh_token: the token of `--fresh`, as `CacheEntry` describes it.
    """

    settings: Settings
    installed: Member[Dataset] | None
    data: Data
    data_digest: str
    benchmark: Benchmark | None
    splits: dict[int, Split]
    composition: Composition
    branches: list[Branch]
    lists: IndexLists | None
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
        installed = self.installed.fingerprint.digest() if self.installed else None
        settings = self.settings
        return digest_of(
            self.data_digest, parts, splits, installed, settings.draw, settings.validate, settings.train_seed
        )

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that its figures depend on, except for the hardware."""
        members = self.composition.members
        aliases = (
            [member.alias for member in members] if "aliases" in self.composition.aggregator.plugin.reads else None
        )
        plugins = [(member.stream, member.fingerprint.digest()) for member in members]
        return digest_of(self.data_key, plugins, aliases, [branch.recipe for branch in self.branches])

    def with_typed_paths(self, value: Any) -> Any:
        """Return JSON without any path that the user didn't type."""
        members = [*self.composition.members, *filter(None, [self.installed])]
        return self.settings.with_typed_paths(value, files_of(members, self.branches))

    def as_json(self) -> dict[str, Any]:
        """Return the result's `config`, which has the settings as they turned out."""
        split = next(iter(self.splits.values()))
        base, ways = split.session_sizes[:2]
        protocol_of_file = self.data.protocol if isinstance(self.data, ExportedFeatures) else None
        config = {
            "plugins": self.composition.label,
            "preset": self.settings.preset,
            **self.settings.as_json(Role.DATA),
            "protocol": self.settings.protocol or protocol_of_file,
            "base": base,
            "ways": ways,
            "shots": "all" if self.settings.shots == "all" else split.shots,
            "sessions": len(split.session_sizes) - 1,
            "asked": {name: value for name in SETTLED_BY_DATA if (value := getattr(self.settings, name)) is not None},
            "standard": self.benchmark and {name: getattr(self.benchmark, name) for name in ("base", "ways", "shots")},
            "full_sessions": self._full_sessions(split),
            "order_digest": digest_of(split.classes) if isinstance(self.settings.class_order, Path) else None,
            "dataset_options": options_as_json(self.installed.plugin) if self.installed else {},
            "dataset_code": self.installed.fingerprint.code if self.installed else "",
            "data_digest": self.data_digest,
            "lists_digest": digest_of(self.lists.sessions, self.lists.test)
            if self.lists and self.settings.index_list
            else None,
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
        follows_benchmark = self.benchmark and (base, ways) == (self.benchmark.base, self.benchmark.ways)
        if self.settings.sessions is None or follows_benchmark:
            return len(split.planned_sizes) - 1
        return (len(self.data.classes) - base) // ways

    def notes(self) -> list[str]:
        """Return what the result should say about the data and the pretrained weights."""
        notes = [*self.data.notes, *(self.lists.notes if self.lists else ()), *self.branch_notes]
        notes += notes_on_pretraining(self.branches, self.benchmark)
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
        return Engine(
            self.composition,
            self.branches,
            self.hardware,
            seed,
            self.fresh_token,
            train_seed=self.settings.train_seed,
            total_classes=self.splits[seed].total_classes,
        )


def prepare(settings: Settings, shared: SharedWork, *, data: Data | None = None) -> Job:
    """Check the settings, and make them into a job. `data`, if it is given, stands for `settings.dataset`."""
    on_images = has_images(settings.dataset) if data is None else data.features is None
    selection = shared.selection(settings, on_images=on_images)
    for_dataset = options_for_dataset(settings, selection)
    for_plugins = {key: value for key, value in settings.set.items() if key not in for_dataset}
    composition = compose(selection, for_plugins, on_images=on_images)
    declared_figures(composition.metrics)  # It refuses faulty ones.
    hardware = Hardware.choose(settings.device, settings.precision)

    installed = shared.dataset(settings.dataset, for_dataset)
    data = shared.data(settings, installed, data)
    benchmark = shared.benchmark(settings, installed, data)
    splits = {seed: shared.split(settings, installed, data, seed) for seed in settings.seeds}
    first_split = splits[settings.seeds[0]]

    branches = branches_of(composition, benchmark, shared)
    branch_notes = checked_branch_notes(branches, data, splits.values(), settings)
    if data.features is None:
        dimensions = sum(branch.weights.dimensions for branch in branches)
    else:
        dimensions = data.features.shape[1]
    spare_bytes = check_memory(composition, len(first_split.classes), dimensions, len(first_split.test))
    caveats = [caveat for split in splits.values() for caveat in shared.leak_finder(data).caveats(split, branches)]
    return Job(
        settings=settings,
        installed=installed,
        data=data,
        data_digest=shared.data_digest(settings, data, first_split),
        benchmark=benchmark,
        splits=splits,
        composition=composition,
        branches=branches,
        lists=shared.lists(settings, installed, data),
        branch_notes=branch_notes,
        caveats=caveats,
        spare_bytes=spare_bytes,
        hardware=hardware,
        fresh_token=shared.fresh_token if settings.fresh else None,
    )


def options_for_dataset(settings: Settings, selection: Selection) -> dict[str, Any]:
    """Return the options whose alias is the name of the installed data set. A plugin of that alias comes first."""
    if not is_installed(settings.dataset) or settings.dataset in selection.classes:
        return {}
    return {key: value for key, value in settings.set.items() if alias_of(key) == settings.dataset}


def applicable_options(settings: Settings, selection: Selection) -> dict[str, Any]:
    """Return the options that are for the selected plugins or for the data set."""
    return selection.applicable(settings.set) | options_for_dataset(settings, selection)
