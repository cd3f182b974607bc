"""What the jobs of one command do only once: finding plugins, opening data, dividing it, and hashing files."""

import contextlib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from .._common import defaults
from .._common.cache import keeping_data, new_fresh_token
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.settings import Role, Settings
from .._data.class_lists import read_class_order
from .._data.features_file import ExportedFeatures
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data, check_files_exist, content_digest, without_damaged
from .._data.left_out import noting_left_out
from .._plugins.kinds import Dataset
from .._plugins.member import Member
from .._plugins.selection import GivenClasses, Selection, select_plugins, select_preset
from .datasets import (
    dataset_member,
    index_lists_of,
    is_in_cache,
    is_installed,
    load_installed,
    open_path,
    protocol_of,
    reading_of,
)
from .leaks import LeakFinder
from .split import Split, make_split
from .validation import validation_split

T = TypeVar("T")

_DATA_DIGEST_LENGTH = 16


def selection_of(settings: Settings, *, on_images: bool, given: GivenClasses | None = None) -> Selection:
    """Return the plugins that the settings ask for."""
    if settings.preset:
        protocol = protocol_of(settings)
        selection = select_preset(
            settings.preset, on_images=on_images, protocol=protocol, classifiers=settings.classifiers, given=given
        )
    else:
        plugins = defaults.RUN_PLUGINS if settings.plugins is None else settings.plugins
        selection = select_plugins(plugins, on_images=on_images, given=given)
    if settings.metrics:
        selection.add_metrics(settings.metrics)
    return selection


class SharedWork(contextlib.ExitStack):
    """Remembers one command's preparations. It is a context, during which the cache keeps the data that it opened.

    Attributes:
        fresh_token: what the command's jobs use under `--fresh`, as `CacheEntry` describes it.
        given_classes: the plugin classes that a program has handed to a grid.
    """

    def __init__(self, fresh_token: str | None = None, given_classes: GivenClasses | None = None) -> None:
        super().__init__()
        self.given_classes = given_classes or {}
        self.fresh_token = fresh_token or new_fresh_token()
        self._done: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return what `work` gave the first time that it came with this key."""
        if key not in self._done:
            self._done[key] = work()
        return self._done[key]

    def selection(self, settings: Settings, *, on_images: bool) -> Selection:
        chosen = repr([settings.plugins, settings.preset, settings.classifiers, settings.metrics])
        key = ("selection", chosen, protocol_of(settings) if settings.preset else None, on_images)
        return self.once(key, lambda: selection_of(settings, on_images=on_images, given=self.given_classes))

    def dataset(self, name: str, options: Mapping[str, object]) -> Member[Dataset] | None:
        """Return the installed data set of this name, if there is one."""
        if not is_installed(name):
            return None
        return self.once(("dataset", name, repr(options)), lambda: dataset_member(name, options))

    def benchmark(self, settings: Settings, installed: Member[Dataset] | None, data: Data) -> Benchmark | None:
        """Return the protocol that a run follows, if it follows one."""
        if protocol := settings.protocol:
            return self.once(("protocol", protocol), lambda: dataset_member(protocol, {}).plugin.benchmark)
        if isinstance(data, ExportedFeatures):
            return data.benchmark
        return installed.plugin.benchmark if installed else None

    def data(self, settings: Settings, installed: Member[Dataset] | None, given: Data | None = None) -> Data:
        """Return the given data, or else that which the settings name, without its damaged images if they say so."""

        def open_data() -> Data:
            with noting_left_out() as notes:
                data = given or self._open(settings, installed)
            data = attrs.evolve(data, notes=[*data.notes, *notes])
            return without_damaged(data) if settings.skip_damaged else data

        key = ("data", installed or settings.dataset, settings.root, reading_of(settings), settings.skip_damaged)
        return self.once(key, open_data)

    def _open(self, settings: Settings, installed: Member[Dataset] | None) -> Data:
        with keeping_data():
            if installed:
                reading_of(settings).check_without_table(settings.dataset)
                # Only the default root is filled unasked, since a root that the user gave may be mistyped.
                data = load_installed(installed, settings.root, may_download=settings.root is None)
            else:
                data = open_path(settings.dataset, reading_of(settings))
            if is_in_cache(settings.dataset, settings.root):
                self.enter_context(keeping_data())  # Its images are read only later.
        return data

    def lists(self, settings: Settings, installed: Member[Dataset] | None, data: Data) -> IndexLists | None:
        key = ("lists", data, settings.index_list, settings.draw)
        return self.once(key, lambda: index_lists_of(settings, installed, data))

    def leak_finder(self, data: Data) -> LeakFinder:
        return self.once(("leaks", data), lambda: LeakFinder(data))

    def split(self, settings: Settings, installed: Member[Dataset] | None, data: Data, seed: int) -> Split:
        def divide() -> Split:
            lists = self.lists(settings, installed, data)
            split = make_split(data, self.benchmark(settings, installed, data), lists, settings, seed)
            if settings.validate:
                split = validation_split(data, split, settings, seed)
            if isinstance(data, ExportedFeatures):
                _check_unseen_in_training(data, split, settings)
            check_files_exist(data.items[row] for row in split.rows)
            return split

        key = ("split", data, digest_of(settings.as_json(Role.DATA)), seed, settings.base_seed(seed))
        return self.once(key, divide)

    def data_digest(self, settings: Settings, data: Data, split: Split) -> str:
        """Return a digest of the content of all items that these settings use, with whichever seed and order."""

        def digest() -> str:
            content = content_digest(data, _rows_of_any_seed(settings, data, split))
            if isinstance(settings.class_order, Path):
                content = digest_of(content, sorted(read_class_order(settings.class_order, data.classes)))
            return content[:_DATA_DIGEST_LENGTH]

        return self.once(("digest", data, digest_of(settings.as_json(Role.DATA))), digest)


def _rows_of_any_seed(settings: Settings, data: Data, split: Split) -> list[int]:
    """Return rows that include those of every seed's split. Under validation, no test item is among them."""
    is_fixed = settings.draw == "fixed" and settings.class_order == "fixed" and any(item.test for item in data.items)
    if is_fixed:
        return sorted(split.base_pool) if settings.validate else split.rows
    return [row for row, item in enumerate(data.items) if not (settings.validate and item.test)]


def _check_unseen_in_training(data: ExportedFeatures, split: Split, settings: Settings) -> None:
    """Refuse features from a network that was trained on what this split takes for novel classes or for test images."""
    trained_labels = {data.items[row].label for row in data.trained_rows}
    novel_labels = {data.items[row].label for rows in split.train[1:] for row in rows}
    if trained_labels.isdisjoint(novel_labels) and data.trained_rows.isdisjoint(split.test):
        return
    remedy = "Validate on the images." if settings.validate else "Divide the data as `fscil features` did."
    raise FscilError(
        f"The network behind {settings.dataset} was trained on classes or images that this run takes for novel "
        f"classes or for test images. {remedy}"
    )
