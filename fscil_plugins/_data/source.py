"""Opens what `--dataset` names."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import attrs
import torch
from loguru import logger

import fscil_registry as registry

from .._errors import FscilError, listing
from .._files import cache_folder
from .._images.picture import Picture
from .._loading import from_name
from .._plugin import Dataset
from .._settings import Settings
from .._streams import chunks, in_threads
from .._values import as_path
from .features import read_features
from .folder import read_folder
from .lists import Lists, read_lists
from .table import Benchmark, Data, pictures_of


def default_root() -> Path:
    return cache_folder("data")


def dataset_plugin(name: str) -> Dataset:
    return cast(Dataset, from_name(name, ("dataset",), "data set").cls())


def is_named(dataset: str) -> bool:
    """An installed data set's name wins over a folder of that name, which `./name` reaches."""
    return any(entry.name == dataset for entry in registry.entries(["dataset"]))


def protocol_name(settings: Settings) -> str | None:
    return settings.protocol or (settings.dataset if is_named(settings.dataset) else None)


def benchmark_of(settings: Settings) -> Benchmark | None:
    name = protocol_name(settings)
    return dataset_plugin(name).benchmark if name else None


def load_named(name: str, root: Path | None, *, download: bool = True) -> Data:
    """Only the default root is filled unasked, since a given one may be mistyped."""
    plugin, folder = dataset_plugin(name), root or default_root()
    try:
        try:
            return plugin.load(folder)
        except FileNotFoundError:
            if root or not download:
                raise
        plugin.download(folder)
        return plugin.load(folder)
    except FileNotFoundError as error:
        raise FscilError(
            f"{name} is not under {folder}: found no {error.filename or error}. Check --root, or run "
            f"`fscil data download {name}` with it. {plugin.source}"
        ) from error
    except (ValueError, KeyError, IndexError) as error:
        raise FscilError(f"{name} under {folder} can't be read: {error!r}. {plugin.source}") from error


def without_damaged(data: Data) -> Data:
    """The data less the images that can't be read, with a note that counts them."""

    def check(pictures: list[Picture]) -> list[str | None]:
        return [picture.problem() for picture in pictures]

    problems = [problem for chunk in in_threads(check, chunks(pictures_of(data.items), 64)) for problem in chunk]
    if not (causes := [problem for problem in problems if problem]):
        return data
    logger.warning("{}", note := f"Skipped {len(causes)} damaged images: {listing(causes)}.")
    items = [item for item, problem in zip(data.items, problems, strict=True) if not problem]
    return attrs.evolve(data, items=items, notes=[*data.notes, note])


class Source:
    """Loaded data. `name` is that of its plugin, if it has one."""

    def __init__(self, data: Data, name: str | None = None, root: Path | None = None) -> None:
        self.data, self.name, self.root = data, name, root

    @classmethod
    def open(cls, settings: Settings, data: Data | None = None) -> "Source":
        name, path = settings.dataset, as_path(settings.dataset)
        named = data is None and is_named(name)
        if named:
            data = load_named(name, settings.root)
        elif data is None:
            if not path.exists() and path.suffix != ".safetensors":
                hint = registry.suggest(name, (entry.name for entry in registry.entries(["dataset"])))
                raise FscilError(f"'{name}' is no data set's name, and there is no folder or file {path}. {hint}")
            data = read_folder(path) if path.is_dir() else read_features(path)
        return cls(without_damaged(data) if settings.skip_damaged else data, name if named else None, settings.root)

    @functools.cached_property
    def pictures(self) -> list[Picture]:
        return pictures_of(self.data.items)

    def inputs(self, rows: Sequence[int]) -> Sequence[Picture] | torch.Tensor:
        if self.data.features is None:
            return [self.pictures[row] for row in rows]
        return self.data.features[torch.tensor(rows, device=self.data.features.device)]

    def lists(self, settings: Settings) -> Lists | None:
        folder = settings.index_list
        if not folder and self.name and settings.draw == "fixed":
            folder = dataset_plugin(self.name).standard_lists(self.root or default_root())
        return read_lists(folder, self.data) if folder else None

    def check_present(self, rows: Sequence[int]) -> None:
        files = (self.data.items[row].image for row in rows)
        if absent := [file for file in files if isinstance(file, Path) and not file.exists()]:
            raise FscilError(f"{len(absent)} image files are missing: {listing(absent, 5)}. Restore them.")
