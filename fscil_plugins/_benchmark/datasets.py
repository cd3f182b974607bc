"""Opens what `--dataset` names: a data set plugin, an image folder, a label table or a features file."""

from collections.abc import Mapping
from pathlib import Path

import attrs

import fscil_registry as registry

from .._common.cache import DATA_PART, keeping_data
from .._common.conversion import as_path
from .._common.environment import cache_folder
from .._common.errors import USER_ERRORS, FscilError
from .._common.options import option_key
from .._common.references import is_file_reference, name_in
from .._common.settings import DATASETS, Settings
from .._data.features_file import OTHER_FORMATS, ExportedFeatures, protocol_in, read_features
from .._data.index_lists import IndexLists, read_index_lists
from .._data.items import Benchmark, Data
from .._data.labelled_files import read_labelled_files
from .._data.preprocessing import Preprocessing
from .._data.reading import Reading
from .._data.tables.label_table import is_label_table
from .._plugins.discovery import PluginClass, from_file, from_name
from .._plugins.kinds import Dataset
from .._plugins.member import Member
from .._plugins.selection import alias_of
from .loaded_data import check_loaded


def default_root() -> Path:
    return cache_folder(DATA_PART)


def dataset_member(reference: str, options: Mapping[str, object], given: object = None) -> Member[Dataset]:
    """Return a data set plugin: an installed one, `FILE.py:Class`, or the class that a program has `given`.

    Its options are given as `NAME.OPTION`, where a file's data set has the name of its class.
    """
    name = name_in(reference)
    if isinstance(given, PluginClass):
        found = given
    else:
        found = from_file(reference) if is_file_reference(reference) else from_name(name, ["dataset"], "data set")
    if found.kind != "dataset":
        raise FscilError(f"'{name}' is no data set, but of the kind {found.kind}. Derive it from Dataset.")
    if foreign := [key for key in options if alias_of(key) != name]:
        raise FscilError(f"'{foreign[0]}' is not an option of the data set. Write one as {name}.OPTION=VALUE.")
    by_name = {option_key(key).rpartition(".")[2]: value for key, value in options.items()}
    return Member(name, found, by_name)


def benchmark_of(member: Member[Dataset]) -> Benchmark | None:
    """Return a data set's protocol, if it declares one."""
    benchmark = getattr(member.plugin, "benchmark", None)
    if not isinstance(benchmark, Benchmark | None):
        raise FscilError(f"The benchmark of '{member.alias}' must be a fscil_plugins.Benchmark, not {benchmark!r}.")
    types = {field.name: field.type for field in attrs.fields(Preprocessing)}
    for name, value in benchmark.transform.items() if benchmark else ():
        if name not in types:
            raise FscilError(
                f"The transform of '{member.alias}' has no field '{name}'. {registry.suggest(name, types)}"
            )
        if types[name] is int and not isinstance(value, int):
            raise FscilError(f"The transform of '{member.alias}' takes one whole number as {name}, not {value!r}.")
    return benchmark


def _names_plugin(dataset: str) -> bool:
    """An installed name wins over a folder of the same name, which is `./name`."""
    return registry.is_installed(dataset, ["dataset"]) or is_file_reference(dataset)


def is_plugin(dataset: str, settings: Settings) -> bool:
    """Say whether one of the settings' data sets is a plugin, and not a folder, a table or a features file."""
    return _names_plugin(dataset) or isinstance(settings.given(dataset), PluginClass)


def plugin_references(settings: Settings) -> dict[str, str]:
    """Return those of the settings' data sets that are plugins, by the settings' names."""
    named = {setting: getattr(settings, setting) for setting in DATASETS}
    return {setting: dataset for setting, dataset in named.items() if dataset and is_plugin(dataset, settings)}


def has_images(dataset: str) -> bool:
    """Say, without opening it, whether a data set consists of images and not of features."""
    path = as_path(dataset)
    if path.suffix.lower() in OTHER_FORMATS:
        return True  # The plugins pass, so that the user hears first how to convert the file.
    return _names_plugin(dataset) or is_label_table(path) or not (path.is_file() or path.suffix == ".safetensors")


def protocol_of(settings: Settings) -> str | None:
    """Return the name of the data set whose protocol a run follows, if there is one."""
    if settings.protocol:
        return name_in(settings.protocol)
    if is_plugin(settings.dataset, settings):
        return name_in(settings.dataset)
    path = as_path(settings.dataset)
    return protocol_in(path) if path.is_file() and not is_label_table(path) else None


def is_in_cache(dataset: str, settings: Settings) -> bool:
    """Say whether a data set lies among the cache's downloads."""
    location = (settings.root or default_root()) if is_plugin(dataset, settings) else as_path(dataset)
    return location.resolve().is_relative_to(default_root().resolve())


def index_lists_of(settings: Settings, member: Member[Dataset] | None, data: Data) -> IndexLists | None:
    """Return the user's index lists, or else the data set's own if the shots are fixed."""
    folder = settings.index_list
    if not folder and isinstance(data, ExportedFeatures) and settings.draw == "fixed":
        return data.lists
    if not folder and member and settings.draw == "fixed":
        folder = member.plugin.standard_lists(settings.root or default_root())
    if not folder:
        return None
    return attrs.evolve(read_index_lists(folder, data), notes=member.plugin.notes_on_lists(folder) if member else ())


def reading_of(settings: Settings) -> Reading:
    return Reading(label_column=settings.label_column, photos=settings.photos, keep_names=settings.keep_names)


def reading_for(dataset: str, settings: Settings) -> Reading:
    """Of several data sets, the tables take `label_column` and `photos`. If none is a table, the first one does."""
    named = [getattr(settings, setting) for setting in DATASETS]
    tables = [one for one in named if one and is_label_table(as_path(one))]
    return (
        reading_of(settings) if dataset in (tables or [settings.dataset]) else Reading(keep_names=settings.keep_names)
    )


def open_path(dataset: str, reading: Reading) -> Data:
    """Open an image folder, a label table or a features file."""
    path = as_path(dataset)
    if path.is_dir() or is_label_table(path):
        return read_labelled_files(path, "benchmark", reading)
    reading.check_without_table(dataset)
    if path.exists() or path.suffix == ".safetensors":
        return read_features(path)
    hint = registry.suggest(dataset, (entry.name for entry in registry.entries(["dataset"])))
    raise FscilError(f"'{dataset}' is not the name of a data set, and there is no folder or file {path}. {hint}")


def load_installed(member: Member[Dataset], root: Path | None, *, may_download: bool) -> Data:
    name = member.alias
    reference = name if member.plugin_class.package else f"FILE.py:{name}"
    plugin = member.plugin
    folder = root or default_root()
    try:
        data = load_or_download(plugin, folder) if may_download else plugin.load(folder)
    except FileNotFoundError as error:
        raise FscilError(
            f"{name} is not under {folder}: found no {error.filename or error}. Check --root, or run "
            f"`fscil data download {reference}` with it. {plugin.source}"
        ) from error
    except (ValueError, KeyError, IndexError) as error:
        raise FscilError(f"{name} under {folder} can't be read: {error!r}. {plugin.source}") from error
    except USER_ERRORS:
        raise
    except Exception:
        with member.named_in_errors("load"):
            raise
    with member.named_in_errors("load"):
        check_loaded(data)
    # This is a copy: a plugin may return one object again and again, but digests must be taken anew.
    return attrs.evolve(
        data,
        items=[item if type(item.label) is int else attrs.evolve(item, label=int(item.label)) for item in data.items],
        features=None if data.features is None else data.features.detach().float(),
        name_features=None if data.name_features is None else data.name_features.detach().float(),
    )


def load_or_download(plugin: Dataset, folder: Path) -> Data:
    try:
        return plugin.load(folder)
    except FileNotFoundError:
        folder.mkdir(parents=True, exist_ok=True)
    with keeping_data():
        plugin.download(folder)
        return plugin.load(folder)
