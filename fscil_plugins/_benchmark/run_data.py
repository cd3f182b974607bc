"""All that a run's settings say of its data, once that is open."""

from collections.abc import Mapping
from typing import Any

import attrs

from .._common.options import options_as_json
from .._common.settings import DATASETS, Settings
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data
from .._plugins.kinds import Dataset
from .._plugins.member import Member
from .made_with import source_name

# A run's data set plugins, by the settings that name them. "protocol" is among those.
DataPlugins = Mapping[str, Member[Dataset]]


@attrs.frozen(eq=False, kw_only=True)
class RunData:
    """A run's data, before it is divided.

    Attributes:
        plugins: its plugins. A folder, a file and data in memory have none.
        data: the items of the real run, with those of its novel data set.
        benchmark: the protocol that the run follows, if it follows one.
        lists: the index lists that it follows, if it follows any.
        novel_benchmark: the novel data set's own protocol, which only says what pretraining has its classes.
        validation_data: the data set for validation, if that has its own.
        held_out: the labels of the classes that are kept for validation, in that data set or else in `data`.
    """

    plugins: DataPlugins
    data: Data
    benchmark: Benchmark | None
    lists: IndexLists | None
    novel_benchmark: Benchmark | None
    validation_data: Data | None
    held_out: list[int]

    def data_for(self, settings: Settings) -> Data:
        """Return the items that the splits of these settings divide."""
        return self.validation_data if settings.validate and self.validation_data else self.data

    @property
    def held_out_names(self) -> list[str]:
        return [(self.validation_data or self.data).classes[label] for label in self.held_out]

    def as_json(self) -> dict[str, Any]:
        """Return what a result's `config` has of it beside the settings."""
        config: dict[str, Any] = {"held_out": self.held_out_names, "two_datasets": bool(self.data.first_novel)}
        for setting in DATASETS:
            member = self.plugins.get(setting)
            config[f"{setting}_options"] = options_as_json(member.plugin) if member else {}
            config[f"{setting}_code"] = member.fingerprint.code if member else ""
        config["dataset_contents"] = {
            f"{member.alias}.{option}": digest
            for member in self.plugins.values()
            for option, digest in member.fingerprint.contents.items()
        }
        config["dataset_sources"] = {
            setting: name for setting, member in self.plugins.items() if (name := source_name(member))
        }
        return config
