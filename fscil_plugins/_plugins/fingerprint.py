"""What a plugin instance is. The feature cache, trained networks, grid cells and reports all go by this."""

import json
import os
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

import attrs

from .._common.conversion import as_json, as_path, is_python_object, plain_values
from .._common.digests import digest_of
from .._common.options import Option, option_values, options_of
from .discovery import PluginClass
from .kinds import Observer
from .plugin import Plugin


@attrs.frozen
class Fingerprint:
    """All that decides what a plugin instance computes. No alias and no path is part of it.

    Attributes:
        code: the digest of its code, and of what it declares in `depends_on`.
        training_code: the same without its head.
        options: a key of each option that can change a result.
        contents: for each option whose JSON doesn't say it all, such as one that names a file, a digest of the rest.
        files: the files and folders that it reads.
    """

    code: str
    training_code: str
    options: dict[str, object]
    contents: dict[str, str]
    files: tuple[Path, ...]

    def digest(self, *, without: Collection[str] = (), of_training: bool = False) -> str:
        """Return a key of the fingerprint, in which the options named by `without` don't count."""
        options = {name: key for name, key in self.options.items() if name not in without}
        return digest_of(self.training_code if of_training else self.code, options)


def fingerprint_of(plugin_class: PluginClass, plugin: Plugin) -> Fingerprint:
    declared = list(plugin.depends_on())
    files = list(_files_named_by(declared))
    version = plugin_class.version if plugin_class.package else ""
    extras = [version, _without_paths(declared), *map(plugin_class.content_of, files)]
    options: dict[str, object] = {}
    contents = {}
    for name, value in option_values(plugin).items():
        option = options_of(plugin_class.cls)[name]
        if option.output or isinstance(plugin, Observer):  # An observer changes no result.
            continue
        named_files = list(_files_named_by(value))
        files += named_files
        if digests := [*map(plugin_class.content_of, named_files), *_lost_in_json(value, option)]:
            contents[name] = digest_of(digests)
        options[name] = [_without_paths(value), contents.get(name)]
    code, training_code = (digest_of(one.digest, extras) for one in (plugin_class.code, plugin_class.training_code))
    return Fingerprint(code, training_code, options, contents, tuple(files))


def _without_paths(value: object) -> object:
    """A file is known by its content. A path that leads nowhere yet has only its name."""
    return as_json(value, spell=lambda path: "" if path.exists() else path.name)


def _files_named_by(value: object) -> Iterator[Path]:
    for item in plain_values(value):
        if isinstance(item, Path) and (item.is_file() or item.is_dir()):
            yield as_path(item)
        # Text counts if it happens to name a file. It doesn't for a folder, which a word such as "train" often names.
        if isinstance(item, str) and os.path.isfile(os.path.expanduser(item)):
            yield as_path(item)


def _lost_in_json(value: object, declared: Option) -> Iterator[str]:
    """Yield text for what comparing a value as JSON would miss: the order of a dict's keys, and Python objects."""
    plain = _without_paths(value)
    in_order = json.dumps(plain)
    if in_order != json.dumps(plain, sort_keys=True):
        yield in_order
    for item in plain_values(value):
        is_default = any(item is default for default in plain_values(declared.default))
        if is_python_object(item) and not is_default:
            yield uuid.uuid4().hex  # Nothing is known about it, so no later run may take this one's work.
