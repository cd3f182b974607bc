"""Presets, which are compositions with a name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._common.conversion import TextFromFile, as_path
from .._common.errors import FscilError
from .._common.modules import locate
from .._common.references import is_file_reference, name_in
from .discovery import PluginReference, load_entry_point, module_of
from .plugin_files import text_of
from .sources import read_sources


@attrs.frozen(kw_only=True)
class Preset:
    """A named composition with its options. In a preset's file, paths start from that file's folder.

    Attributes:
        summary: one line for `fscil plugins`.
        plugins: the plugins, as `--plugins` or `run` takes them.
        options: the plugins' options, by `ALIAS.OPTION`.
        datasets: for each data set's name, options that are used in place of `options`. Among them, the key "plugins"
            replaces the composition.
    """

    summary: str
    plugins: str | Sequence[PluginReference]
    options: Mapping[str, Any] = attrs.field(factory=dict)
    datasets: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.plugins, str | Sequence):
            raise FscilError(f"A preset's plugins are a comma-separated string or a list, not {self.plugins!r}.")
        tables = [self.options, *self.datasets.values()] if isinstance(self.datasets, Mapping) else [self.datasets]
        if not all(isinstance(table, Mapping) and all(isinstance(key, str) for key in table) for table in tables):
            raise FscilError('A preset takes options as {"ALIAS.OPTION": value}, and datasets as {"NAME": options}.')


@attrs.frozen
class FoundPreset:
    """A preset as one command found it.

    Attributes:
        folder: where its paths start, if it is from a file.
        texts: that file and the author's files that it imports.
    """

    preset: Preset
    folder: Path | None = None
    texts: dict[Path, str] = attrs.field(factory=dict)

    def plugins_and_options(self, protocol: str | None) -> tuple[str | Sequence[PluginReference], dict[str, Any]]:
        """Return what it stands for under a data set's protocol, or under none."""
        options = dict(self.preset.datasets.get(protocol or "", self.preset.options))
        plugins = options.pop("plugins", self.preset.plugins)
        return plugins, {key: self._from_folder(value) for key, value in options.items()}

    def _from_folder(self, value: object) -> object:
        if self.folder and isinstance(value, list | tuple):
            items = [self._from_folder(item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        return TextFromFile(str(value), self.folder) if self.folder and isinstance(value, str | Path) else value


def find_preset(reference: str | Preset) -> FoundPreset:
    """Return the preset that a user means by an installed name, by `FILE.py:NAME` or by the object."""
    if isinstance(reference, Preset):
        return FoundPreset(reference)
    if is_file_reference(reference):
        return _from_file(reference)
    preset = load_entry_point(reference, "preset")
    if not isinstance(preset, Preset):
        raise FscilError(f"The entry point of the preset '{reference}' must name a fscil_plugins.Preset.")
    return FoundPreset(preset)


def _from_file(reference: str) -> FoundPreset:
    module = module_of(reference, "preset", "NAME")
    path, name = as_path(str(module.__file__)), name_in(reference)
    presets = {name: value for name, value in vars(module).items() if isinstance(value, Preset)}
    if name not in presets:
        raise FscilError(f"{path} has no fscil_plugins.Preset named '{name}'. {registry.suggest(name, presets)}")
    sources = read_sources([module.__name__], [module.__name__.partition(".")[0]], frozenset())
    specs = {name: locate(name) for name, code in sources.items() if code is not None}
    files = {name: Path(spec.origin) for name, spec in specs.items() if spec and spec.origin}
    texts = {file: text_of(name, file).decode(errors="replace") for name, file in files.items() if file.suffix == ".py"}
    return FoundPreset(presets[name], path.parent, texts)
