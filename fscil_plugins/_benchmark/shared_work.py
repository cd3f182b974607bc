"""What the jobs of one command do only once: finding plugins, opening data, dividing it, and hashing files."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from .._common import defaults
from .._common.cache import keeping_data, new_fresh_token
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.references import name_in
from .._common.settings import Role, Settings
from .._data.class_lists import read_class_order
from .._data.features_file import ExportedFeatures
from .._data.index_lists import IndexLists
from .._data.items import Benchmark, Data, check_files_exist, content_digest, labels_without_test_part, without_damaged
from .._data.left_out import noting_left_out
from .._data.reading import Reading
from .._plugins.kinds import Dataset
from .._plugins.member import Member
from .._plugins.presets import Preset
from .._plugins.selection import GivenClasses, Selection, alias_of, select_plugins, select_preset
from .comparable import check_comparable
from .datasets import (
    benchmark_of,
    dataset_member,
    index_lists_of,
    is_in_cache,
    load_installed,
    open_path,
    plugin_references,
    protocol_of,
    reading_for,
)
from .held_out import find_held_out, held_out_split
from .joining import join, joined_lists
from .leaks import LeakFinder
from .run_data import DataPlugins, RunData
from .session_classes import validation_labels
from .split import Split, make_split
from .validation import validation_split

T = TypeVar("T")

_DATA_DIGEST_LENGTH = 16


def selection_of(settings: Settings, *, on_images: bool, given: GivenClasses | None = None) -> Selection:
    """Return the plugins that the settings ask for."""
    if settings.preset:
        of_program = settings.given(settings.preset)
        selection = select_preset(
            of_program if isinstance(of_program, Preset) else settings.preset,
            on_images=on_images,
            protocol=protocol_of(settings),
            classifiers=settings.classifiers,
            given=given,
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

    def data_plugins(self, settings: Settings, options: Mapping[str, object]) -> DataPlugins:
        """Return the data set plugins that the settings name, with their options."""
        references = plugin_references(settings)
        if foreign := [key for key in options if alias_of(key) not in map(name_in, references.values())]:
            raise FscilError(f"'{foreign[0]}' is no option of a data set plugin. Write one as NAME.OPTION=VALUE.")
        names = [name_in(reference) for reference in set(references.values())]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise FscilError(
                f"Two data sets are named {repeated[0]}, so their options can't be told apart. Rename one."
            )
        members = {}
        for setting, reference in references.items():
            own = {key: value for key, value in options.items() if alias_of(key) == name_in(reference)}
            members[setting] = self._data_plugin(settings, reference, own)
        if settings.protocol:
            members["protocol"] = self._data_plugin(settings, settings.protocol, {})
        return members

    def _data_plugin(self, settings: Settings, reference: str, options: Mapping[str, object]) -> Member[Dataset]:
        find = functools.partial(dataset_member, reference, options, settings.given(reference))
        return self.once(("dataset", reference, repr(options)), find)

    def run_data(self, settings: Settings, plugins: DataPlugins, given: Data | None = None) -> RunData:
        """Open the settings' data. `given` stands for `settings.dataset`."""
        first = data = self._data(settings, "dataset", plugins, given)
        novel = None
        if settings.novel_dataset:
            novel = self._data(settings, "novel_dataset", plugins)
            names = settings.with_typed_paths([settings.dataset, settings.novel_dataset])
            data = self.once(("joined", first, novel), functools.partial(join, first, novel, *names))

        if novel is None or settings.index_list:
            lists = self._lists(settings, None if novel else plugins.get("dataset"), data)
        else:
            of_first = self._lists(settings, plugins.get("dataset"), first)
            of_novel = self._lists(settings, plugins.get("novel_dataset"), novel)
            lists = self.once(
                ("joined lists", data, settings.draw), lambda: joined_lists(of_first, of_novel, len(first.items))
            )

        validation_data = self._validation_data(settings, plugins, data) if settings.validation_dataset else None
        held_out = validation_labels(validation_data or data, settings)
        return RunData(
            plugins=plugins,
            data=data,
            benchmark=_benchmark(plugins, data),
            lists=lists,
            novel_benchmark=benchmark_of(plugins["novel_dataset"]) if "novel_dataset" in plugins else None,
            validation_data=validation_data,
            held_out=held_out or list(range(len(validation_data.classes) if validation_data else 0)),
        )

    def _validation_data(self, settings: Settings, plugins: DataPlugins, real: Data) -> Data:
        data = self._data(settings, "validation_dataset", plugins)

        def checked() -> Data:
            names = settings.with_typed_paths([settings.dataset, settings.validation_dataset])
            doubts = check_comparable(real, data, names[0], names[1], "Validate on the images.")
            return attrs.evolve(data, notes=[*data.notes, *doubts], first_novel=0)

        return self.once(("validation data", real, data), checked)

    def _data(self, settings: Settings, setting: str, plugins: DataPlugins, given: Data | None = None) -> Data:
        """Return the data set that one setting names, without its damaged images if the settings say so."""
        dataset, member = getattr(settings, setting), plugins.get(setting)
        reading = reading_for(dataset, settings)

        def open_data() -> Data:
            with noting_left_out() as notes:
                data = given or self._open(settings, dataset, member, reading)
            data = attrs.evolve(data, notes=[*data.notes, *notes])
            return without_damaged(data) if settings.skip_damaged else data

        return self.once(("data", member or dataset, settings.root, reading, settings.skip_damaged), open_data)

    def _open(self, settings: Settings, dataset: str, member: Member[Dataset] | None, reading: Reading) -> Data:
        with keeping_data():
            if member:
                reading.check_without_table(dataset)
                # Only the default root is filled unasked, since a root that the user gave may be mistyped.
                data = load_installed(member, settings.root, may_download=settings.root is None)
            else:
                data = open_path(dataset, reading)
            if is_in_cache(dataset, settings):
                self.enter_context(keeping_data())  # Its images are read only later.
        return data

    def _lists(self, settings: Settings, member: Member[Dataset] | None, data: Data) -> IndexLists | None:
        key = ("lists", data, settings.index_list, settings.draw)
        return self.once(key, lambda: index_lists_of(settings, member, data))

    def leak_finder(self, data: Data) -> LeakFinder:
        return self.once(("leaks", data), lambda: LeakFinder(data))

    def split(self, settings: Settings, opened: RunData, seed: int) -> Split:
        data = opened.data_for(settings)
        division = (opened.data, data, digest_of(settings.as_json(Role.DATA)))

        def divide() -> Split:
            split = make_split(opened.data, opened.benchmark, opened.lists, settings, seed)
            if settings.validate and settings.holds_out_classes:
                held_out = self.once(("held out", division), lambda: find_held_out(opened, settings))
                split = held_out_split(held_out, split, settings, seed)
            elif settings.validate:
                split = validation_split(data, split, settings, seed)
            if isinstance(data, ExportedFeatures):
                _check_unseen_in_training(data, split, settings)
            check_files_exist(data.items[row] for row in split.rows)
            return split

        return self.once(("split", division, seed, settings.base_seed(seed)), divide)

    def data_digest(self, settings: Settings, opened: RunData, split: Split) -> str:
        """Return a digest of the content of all items that these settings use, with whichever seed and order."""
        data = opened.data_for(settings)

        def digest() -> str:
            content = content_digest(data, _rows_of_any_seed(settings, data, split))
            if data.first_novel:
                content = digest_of(content, data.first_novel)
            if isinstance(settings.class_order, Path) and not (settings.validate and settings.holds_out_classes):
                listed = read_class_order(settings.class_order, data.classes, data.class_ids)
                content = digest_of(content, sorted(listed))
            return content[:_DATA_DIGEST_LENGTH]

        return self.once(("digest", opened.data, data, digest_of(settings.as_json(Role.DATA))), digest)


def _benchmark(plugins: DataPlugins, data: Data) -> Benchmark | None:
    if member := plugins.get("protocol"):
        if benchmark := benchmark_of(member):
            return benchmark
        raise FscilError(f"'{member.alias}' declares no benchmark, so it has no protocol to follow.")
    if isinstance(data, ExportedFeatures):
        return data.benchmark
    return benchmark_of(plugins["dataset"]) if "dataset" in plugins else None


def _rows_of_any_seed(settings: Settings, data: Data, split: Split) -> list[int]:
    """Return rows that include those of every seed's split. Under validation, no test item is among them."""
    is_fixed = settings.draw == "fixed" and settings.class_order == "fixed" and not labels_without_test_part(data)
    if settings.validate and (is_fixed or settings.holds_out_classes):
        return sorted(split.validation_pool)
    if is_fixed:
        return split.rows
    return [row for row, item in enumerate(data.items) if not (settings.validate and item.test)]


def _check_unseen_in_training(data: ExportedFeatures, split: Split, settings: Settings) -> None:
    """Refuse features from a network that was trained on what this split takes for novel classes or for test images."""
    trained_labels = {data.items[row].label for row in data.trained_rows}
    novel_labels = {data.items[row].label for rows in split.train[1:] for row in rows}
    if trained_labels.isdisjoint(novel_labels) and data.trained_rows.isdisjoint(split.test):
        return
    remedy = "Divide the data as `fscil features` did. If the network trains in later sessions too, run on the images."
    if settings.validate:
        remedy = "Validate on the images."
    raise FscilError(
        f"The network behind {settings.dataset} was trained on classes or images that this run takes for novel "
        f"classes or for test images. {remedy}"
    )
