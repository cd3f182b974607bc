"""The contract that every plugin must keep, as checks for pytest. `fscil plugins check` runs the same ones.

Example:
    @pytest.mark.parametrize("check", checks_for("mine"))
    def test_contract(check):
        check_plugin("mine", check)
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import fscil_registry as registry

from ._authoring.checks import passive
from ._authoring.checks.rules import RULES, failure_of, passive_failure_of
from ._authoring.checks.trial import Trial, helpers_of
from ._common.errors import FscilError
from ._common.options import option_values
from ._engine.hardware import Hardware
from ._plugins.discovery import find_plugin
from ._plugins.member import Member
from ._plugins.plugin import Plugin

__all__ = ["check_plugin", "checks_for"]


# Only some rules apply to the kinds that take no part in learning, and these have checks of their own.
_PASSIVE_CHECKS: dict[str, dict[str, Callable[[Member[Any], Path | None], None]]] = {
    "dataset": {"shapes": passive.dataset_shapes, "repeatable": passive.dataset_repeatable},
    "metric": {
        "shapes": passive.metric_shapes,
        "finite": passive.metric_finite,
        "repeatable": passive.metric_repeatable,
    },
    "observer": {"inputs_unchanged": passive.observer_inputs_unchanged},
}


def checks_for(plugin: str | Plugin | type[Plugin]) -> list[str]:
    """Return the names of the checks that apply to an installed name, a `FILE.py:Class`, a class or an object."""
    kind = find_plugin(plugin, registry.KINDS).kind
    return list(_PASSIVE_CHECKS.get(kind, RULES))


def check_plugin(
    plugin: str | Plugin | type[Plugin],
    check: str | None = None,
    *,
    options: Mapping[str, object] | None = None,
    backbone: str | None = None,
    root: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> None:
    """Run one check, or all. A failure is an `AssertionError` that names the fault, the rule and the remedy.

    Args:
        plugin: an installed name, `FILE.py:Class`, a class or an object.
        check: one of `checks_for(plugin)`.
        options: options that override the object's own, or else the class's `quick_options`. Those of the backbone
            are given as `ALIAS.OPTION`.
        backbone: the backbones and trainers to run it on, such as "dino", in place of its `check_backbone`.
        root: the folder that holds a data set's files.
        device: cpu or cuda.
    """
    names = checks_for(plugin)
    member, other_options = _member_for(plugin, options or {})
    if check and check not in names:
        raise FscilError(f"A {member.kind} has no check '{check}'. {registry.suggest(check, names)}")
    helpers = helpers_of(member, backbone, other_options)
    trial = None if member.kind in _PASSIVE_CHECKS else Trial(member, Hardware.choose(device, "fp32"), helpers)
    for name in [check] if check else names:
        try:
            if trial:
                RULES[name].check(trial)
            else:
                _PASSIVE_CHECKS[member.kind][name](member, Path(root) if root else None)
        except FscilError as error:
            raise failure_of(name, error, trial) if trial else passive_failure_of(name, error, member.kind) from error


def _member_for(
    plugin: str | Plugin | type[Plugin], options: Mapping[str, object]
) -> tuple[Member[Any], dict[str, object]]:
    """Return the plugin with its own options, and the options that are for other plugins."""
    plugin_class = find_plugin(plugin, registry.KINDS)
    defaults = option_values(plugin) if isinstance(plugin, Plugin) else plugin_class.cls.quick_options
    given = {key.removeprefix(f"{plugin_class.name}."): value for key, value in options.items()}
    own = {key: value for key, value in given.items() if "." not in key}
    others = {key: value for key, value in given.items() if "." in key}
    return Member(plugin_class.name, plugin_class, {**defaults, **own}), others
