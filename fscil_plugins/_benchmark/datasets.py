"""Opens what `--dataset` names: an installed data set, an image folder or a features file."""

from pathlib import Path
from typing import cast

import attrs

import fscil_registry as registry

from .._common.conversion import as_path
from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._common.settings import Settings
from .._data.features_file import read_features
from .._data.folders import read_folder
from .._data.index_lists import IndexLists, read_index_lists
from .._data.items import Benchmark, Data
from .._plugins.discovery import from_name
from .._plugins.kinds import Dataset


def default_root() -> Path:
    return cache_folder("data")


def dataset_plugin(name: str) -> Dataset:
    return cast(Dataset, from_name(name, ["dataset"], "data set").cls())


def is_installed(dataset: str) -> bool:
    """Say whether `dataset` is a plugin's name. That name wins over a folder of the same name, which is `./name`."""
    return registry.is_installed(dataset, ["dataset"])


def has_images(dataset: str) -> bool:
    """Say, without opening it, whether a data set consists of images and not of features."""
    path = as_path(dataset)
    return is_installed(dataset) or not (path.is_file() or path.suffix == ".safetensors")


def protocol_of(settings: Settings) -> str | None:
    """Return the name of the data set whose protocol a run follows, if there is one."""
    if settings.protocol:
        return settings.protocol
    return settings.dataset if is_installed(settings.dataset) else None


def benchmark_of(settings: Settings) -> Benchmark | None:
    name = protocol_of(settings)
    return dataset_plugin(name).benchmark if name else None


def index_lists_of(settings: Settings, data: Data) -> IndexLists | None:
    """Return the user's index lists, or else the data set's standard lists if the shots are fixed."""
    folder = settings.index_list
    if not folder and is_installed(settings.dataset) and settings.draw == "fixed":
        folder = dataset_plugin(settings.dataset).standard_lists(settings.root or default_root())
    return read_index_lists(folder, data) if folder else None


def open_dataset(dataset: str, root: Path | None) -> Data:
    if is_installed(dataset):
        # Only the default root is filled unasked, since a root that the user gave may be mistyped.
        return load_installed(dataset, root, may_download=root is None)
    path = as_path(dataset)
    if path.is_dir():
        return read_folder(path)
    if path.exists() or path.suffix == ".safetensors":
        return read_features(path)
    hint = registry.suggest(dataset, (entry.name for entry in registry.entries(["dataset"])))
    raise FscilError(f"'{dataset}' is not the name of a data set, and there is no folder or file {path}. {hint}")


def load_installed(name: str, root: Path | None, *, may_download: bool) -> Data:
    plugin = dataset_plugin(name)
    folder = root or default_root()
    try:
        data = load_or_download(plugin, folder) if may_download else plugin.load(folder)
    except FileNotFoundError as error:
        raise FscilError(
            f"{name} is not under {folder}: found no {error.filename or error}. Check --root, or run "
            f"`fscil data download {name}` with it. {plugin.source}"
        ) from error
    except (ValueError, KeyError, IndexError) as error:
        raise FscilError(f"{name} under {folder} can't be read: {error!r}. {plugin.source}") from error
    return attrs.evolve(data)  # A plugin may return one object again and again, but digests must be taken anew.


def load_or_download(plugin: Dataset, folder: Path) -> Data:
    try:
        return plugin.load(folder)
    except FileNotFoundError:
        plugin.download(folder)
    return plugin.load(folder)
