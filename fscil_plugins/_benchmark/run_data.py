"""All that a run's settings say of its data, once that is open."""

from collections.abc import Mapping
from typing import Any

import attrs

from .._common.options import options_as_json
from .._common.settings import DATASETS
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
        data: the items of the real run.
        benchmark: the protocol that the run follows, if it follows one.
        lists: the index lists that it follows, if it follows any.
    """

    plugins: DataPlugins
    data: Data
    benchmark: Benchmark | None
    lists: IndexLists | None

    def as_json(self) -> dict[str, Any]:
        """Return what a result's `config` has of it beside the settings."""
        config: dict[str, Any] = {}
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
