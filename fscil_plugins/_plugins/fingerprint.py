"""What a plugin instance is. The feature cache, trained networks, grid cells and reports all go by this."""

import os
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs

from .._common.conversion import as_json, as_path, is_python_object, plain_values
from .._common.digests import digest_of
from .._common.options import Option, option_values, options_of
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
        contents: for each option that names files or holds Python objects, a digest of those.
    """

    name: str
    version: str
    code: str
    options: dict[str, Any]
    contents: dict[str, str]

    def digest(self, *, without: Collection[str] = ()) -> str:
        """Return a key of the fingerprint, in which the options named by `without` don't count."""
        options = {name: [self.options[name], self.contents.get(name)] for name in self.options.keys() - set(without)}
        return digest_of(self.name, self.version, self.code, options)


def fingerprint_of(plugin_class: PluginClass, plugin: Plugin) -> Fingerprint:
    options = {}
    contents = {}
    for name, value in option_values(plugin).items():
        options[name] = as_json(value)
        declared = options_of(plugin_class.cls)[name]
        is_input = not declared.output and not isinstance(plugin, Observer)  # An observer changes no result.
        digests = [_content_of(item, declared, plugin_class) for item in plain_values(value)] if is_input else []
        if any(digests):
            contents[name] = digest_of(digests)
    return Fingerprint(plugin_class.name, plugin_class.version, plugin_class.code.digest, options, contents)


def _content_of(value: object, declared: Option, plugin_class: PluginClass) -> str | None:
    """Return a digest of what a value stands for, or None if the value says it all."""
    if isinstance(value, Path) and (value.is_file() or value.is_dir()):
        return plugin_class.content_of(as_path(value))
    # Text counts too if it happens to name a file. It doesn't for a folder, which a word such as "train" often names.
    if isinstance(value, str) and os.path.isfile(os.path.expanduser(value)):
        return plugin_class.content_of(as_path(value))
    is_default = any(value is default for default in plain_values(declared.default))
    if is_python_object(value) and not is_default:
        return uuid.uuid4().hex  # Nothing is known about it, so no later run may take this one's work.
    return None
