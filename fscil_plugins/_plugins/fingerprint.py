"""What a plugin instance is. The feature cache, trained networks, grid cells and reports all go by this."""

import json
import os
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import attrs

from .._common.conversion import as_json, as_path, is_python_object, plain_values
from .._common.digests import digest_of
from .._common.options import Option, option_values, options_as_json, options_of
from .discovery import PluginClass
from .kinds import Observer
from .plugin import Plugin


@attrs.frozen
class Fingerprint:
    """All that decides what a plugin instance computes.

    Attributes:
        name: the plugin's name.
        version: its package's version, or else the start of `code`.
        code: the digest of its code.
        options: its options, as JSON.
        contents: for each option whose JSON doesn't say it all, such as one that names a file, a digest of the rest.
        files: the files and folders that the options name.
    """

    name: str
    version: str
    code: str
    options: dict[str, Any]
    contents: dict[str, str]
    files: tuple[Path, ...]

    def digest(self, *, without: Collection[str] = ()) -> str:
        """Return a key of the fingerprint, in which the options named by `without` don't count."""
        options = {name: [self.options[name], self.contents.get(name)] for name in self.options.keys() - set(without)}
        return digest_of(self.name, self.version, self.code, options)


def fingerprint_of(plugin_class: PluginClass, plugin: Plugin) -> Fingerprint:
    contents = {}
    files: list[Path] = []
    for name, value in option_values(plugin).items():
        declared = options_of(plugin_class.cls)[name]
        if declared.output or isinstance(plugin, Observer):  # An observer changes no result.
            continue
        named_files = list(_files_named_by(value))
        files += named_files
        digests = [*map(plugin_class.content_of, named_files), *_lost_in_json(value, declared)]
        if digests:
            contents[name] = digest_of(digests)
    code = plugin_class.code.digest
    options = options_as_json(plugin)
    return Fingerprint(plugin_class.name, plugin_class.version, code, options, contents, tuple(files))


def _files_named_by(value: object) -> Iterator[Path]:
    for item in plain_values(value):
        if isinstance(item, Path) and (item.is_file() or item.is_dir()):
            yield as_path(item)
        # Text counts if it happens to name a file. It doesn't for a folder, which a word such as "train" often names.
        if isinstance(item, str) and os.path.isfile(os.path.expanduser(item)):
            yield as_path(item)


def _lost_in_json(value: object, declared: Option) -> Iterator[str]:
    """Yield text for what comparing a value as JSON would miss: the order of a dict's keys, and Python objects."""
    in_order = json.dumps(as_json(value))
    if in_order != json.dumps(as_json(value), sort_keys=True):
        yield in_order
    for item in plain_values(value):
        is_default = any(item is default for default in plain_values(declared.default))
        if is_python_object(item) and not is_default:
            yield uuid.uuid4().hex  # Nothing is known about it, so no later run may take this one's work.
