"""Turns settings into a checked job. Whatever can be refused is refused here, before any heavy work."""

from typing import Any

import attrs

from .._common import defaults
from .._common.digests import digest_of
from .._common.settings import Role, Settings
from .._data.items import Benchmark, Data, check_files_exist, without_damaged
from .._engine.branch import Branch, make_branch
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._plugins.composition import Composition, compose
from .._plugins.selection import Selection, select_plugins, select_preset
from .datasets import benchmark_of, has_images, index_lists_of, open_dataset, protocol_of
from .split import Split, make_split


@attrs.frozen(eq=False)
class Job:
    """A benchmark run that is ready to start: its data is open and divided, and its plugins and weights are found.

    Attributes:
        benchmark: the protocol that the run follows, if it follows one.
        splits: the division of the data for each seed.
    """

    settings: Settings
    data: Data
    benchmark: Benchmark | None
    splits: dict[int, Split]
    composition: Composition
    branches: list[Branch]
    hardware: Hardware

    def as_json(self) -> dict[str, Any]:
        """Return the result's `config`, which has the settings as they turned out."""
        split = next(iter(self.splits.values()))
        base, ways = split.session_sizes[:2]
        return {
            "plugins": self.composition.label,
            "preset": self.settings.preset,
            **self.settings.as_json(Role.DATA),
            "base": base,
            "ways": ways,
            "shots": len(split.train[1]) // ways,
            "sessions": len(split.session_sizes) - 1,
            "seeds": list(self.splits),
            **self.settings.as_json(Role.COMPUTATION),
            "device": self.hardware.device.type,
            "precision": self.hardware.precision,
            "members": [member.as_json() for member in self.composition.members],
            "backbones": {branch.alias: branch.as_json() for branch in self.branches},
        }

    def notes(self) -> list[str]:
        """Return what the result should say about the data and the pretrained weights."""
        notes = list(self.data.notes)
        superset = self.benchmark.contained_in if self.benchmark else ""
        for branch in self.branches:
            if superset and branch.weights.pretraining == superset:
                notes.append(
                    f"'{branch.alias}' was pretrained on {superset}, which has this benchmark's classes and images."
                )
        return notes


@attrs.frozen
class SharedWork:
    """What the jobs of one grid need to do only once: opening data, dividing it, and hashing weights."""

    data: dict[object, Data] = attrs.field(factory=dict)
    splits: dict[object, Split] = attrs.field(factory=dict)
    branches: dict[object, Branch] = attrs.field(factory=dict)


def selection_of(settings: Settings, *, on_images: bool) -> Selection:
    """Return the plugins that the settings ask for."""
    if settings.preset:
        protocol = protocol_of(settings)
        return select_preset(settings.preset, on_images=on_images, protocol=protocol, classifiers=settings.classifiers)
    return select_plugins(defaults.RUN_PLUGINS if settings.plugins is None else settings.plugins, on_images=on_images)


def prepare(settings: Settings, shared: SharedWork | None = None, *, data: Data | None = None) -> Job:
    """Check the settings, and make them into a job. `data`, if it is given, stands for `settings.dataset`."""
    shared = shared or SharedWork()
    on_images = has_images(settings.dataset) if data is None else data.features is None
    composition = compose(selection_of(settings, on_images=on_images), settings.set, on_images=on_images)
    hardware = Hardware.choose(settings.device, settings.precision)
    benchmark = benchmark_of(settings)
    data = open_data(settings, shared, data)
    splits = {seed: _split(data, benchmark, settings, seed, shared) for seed in settings.seeds}
    branches = _branches(composition, benchmark, protocol_of(settings), shared)
    if data.features is None:
        dimensions = sum(branch.weights.dimensions for branch in branches)
    else:
        dimensions = data.features.shape[1]
    check_memory(composition, len(splits[settings.seeds[0]].classes), dimensions)
    return Job(settings, data, benchmark, splits, composition, branches, hardware)


def open_data(settings: Settings, shared: SharedWork, given: Data | None = None) -> Data:
    """Return the given data, or else that which the settings name, without its damaged images if they say so."""
    key = (settings.dataset, settings.root, settings.skip_damaged)
    if key not in shared.data:
        data = given or open_dataset(settings.dataset, settings.root)
        shared.data[key] = without_damaged(data) if settings.skip_damaged else data
    return shared.data[key]


def _split(data: Data, benchmark: Benchmark | None, settings: Settings, seed: int, shared: SharedWork) -> Split:
    key = digest_of(settings.as_json(Role.DATA), seed)
    if key not in shared.splits:
        split = make_split(data, benchmark, index_lists_of(settings, data), settings, seed)
        check_files_exist(data.items[row] for row in split.rows)
        shared.splits[key] = split
    return shared.splits[key]


def _branches(
    composition: Composition, benchmark: Benchmark | None, protocol: str | None, shared: SharedWork
) -> list[Branch]:
    branches = []
    for backbone in composition.backbones:
        key = (backbone.learning_key, protocol)
        if key not in shared.branches:
            shared.branches[key] = make_branch(backbone, composition, benchmark)
        branches.append(shared.branches[key].in_composition(composition))
    return branches
