"""Presets, which are compositions with a name."""

from collections.abc import Mapping
from typing import Any

import attrs

from .._common.errors import FscilError
from .discovery import load_entry_point


@attrs.frozen(kw_only=True)
class Preset:
    """A named composition with its options.

    Attributes:
        summary: one line for `fscil plugins`.
        plugins: the plugins, as `--plugins` takes them.
        options: the plugins' options, by `ALIAS.OPTION`.
        datasets: for each data set's name, options that are used in place of `options`. Among them, the key "plugins"
            replaces the composition.
    """

    summary: str
    plugins: str
    options: Mapping[str, Any] = attrs.field(factory=dict)
    datasets: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict)


def load_preset(name: str) -> Preset:
    preset = load_entry_point(name, "preset")
    if not isinstance(preset, Preset):
        raise FscilError(f"The entry point of the preset '{name}' must name a fscil_plugins.Preset.")
    return preset


def plugins_and_options(preset: Preset, protocol: str | None) -> tuple[str, dict[str, Any]]:
    """Return what a preset stands for under a data set's protocol, or under none."""
    options = dict(preset.datasets.get(protocol or "", preset.options))
    plugins = options.pop("plugins", preset.plugins)
    return plugins, options
