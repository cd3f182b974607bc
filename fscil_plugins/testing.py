"""The contract that every plugin must keep, as checks for pytest. `fscil plugins check` runs the same ones.

Example:
    @pytest.mark.parametrize("check", checks_for("mine"))
    def test_contract(check):
        check_plugin("mine", check)
"""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from ._authoring.checks import learning, passive
from ._authoring.checks.trial import Trial
from ._common.errors import FscilError
from ._common.options import option_values
from ._engine.hardware import Hardware
from ._plugins.discovery import find_plugin
from ._plugins.member import Member
from ._plugins.plugin import Plugin

__all__ = ["check_plugin", "checks_for"]


@attrs.frozen
class _Rule:
    """One rule of the contract, how to keep it, and its check for the plugins that compute."""

    statement: str
    remedy: str
    check: Callable[[Trial], None]


_RULES = {
    "shapes": _Rule(
        "A plugin runs, and returns the shapes that its hooks document.",
        "Return one row per image, and one column per class seen so far.",
        learning.shapes,
    ),
    "finite": _Rule(
        "Scores stay finite on degenerate input.",
        "Guard divisions by norms and variances, and regularise what you invert.",
        learning.finite,
    ),
    "repeatable": _Rule(
        "One seed gives one result.",
        "Draw from the record's generator, and not from NumPy, `random` or the clock. Sort what you list.",
        learning.repeatable,
    ),
    "inputs_unchanged": _Rule(
        "A hook leaves what it is given as it is.",
        "Copy first, or use operations that aren't in place.",
        learning.inputs_unchanged,
    ),
    "batch_independent": _Rule(
        "An image's scores depend on that image alone, unless a classifier declares itself transductive.",
        "Take no statistics over the queries, and keep batch norm and dropout in evaluation mode.",
        learning.batch_independent,
    ),
    "predict_keeps_state": _Rule(
        "Predicting learns nothing.",
        "Change state only in after_base and on_session.",
        learning.predict_keeps_state,
    ),
    "state_survives": _Rule(
        "A saved plugin goes on as if it had never stopped.",
        "Keep all that is learned in learned() fields, or implement save_state and load_state.",
        learning.state_survives,
    ),
    "device_discipline": _Rule(
        "Tensors are made on the record's device.",
        "Pass device=session.device, or derive new tensors from given ones, as with new_zeros.",
        learning.device_discipline,
    ),
}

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
    return list(_PASSIVE_CHECKS.get(kind, _RULES))


def check_plugin(
    plugin: str | Plugin | type[Plugin],
    check: str | None = None,
    *,
    options: Mapping[str, object] | None = None,
    root: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> None:
    """Run one check, or all. A failure is an `AssertionError` that names the fault, the rule and the remedy.

    Args:
        plugin: an installed name, `FILE.py:Class`, a class or an object.
        check: one of `checks_for(plugin)`.
        options: options that override the object's own, or else the class's `quick_options`.
        root: the folder that holds a data set's files.
        device: cpu or cuda.
    """
    names = checks_for(plugin)
    member = _member_for(plugin, options or {})
    if check and check not in names:
        raise FscilError(f"A {member.kind} has no check '{check}'. {registry.suggest(check, names)}")
    checks = _ready_checks(member, Path(root) if root else None, device)
    for name in [check] if check else names:
        try:
            checks[name]()
        except FscilError as error:
            rule = _RULES[name]
            raise AssertionError(f"{name}: {error} Rule: {rule.statement} Remedy: {rule.remedy}") from error


def _member_for(plugin: str | Plugin | type[Plugin], options: Mapping[str, object]) -> Member[Any]:
    plugin_class = find_plugin(plugin, registry.KINDS)
    defaults = option_values(plugin) if isinstance(plugin, Plugin) else plugin_class.cls.quick_options
    given = {key.removeprefix(f"{plugin_class.name}."): value for key, value in options.items()}
    return Member(plugin_class.name, plugin_class, {**defaults, **given})


def _ready_checks(member: Member[Any], root: Path | None, device: str) -> dict[str, Callable[[], None]]:
    """Return a member's checks by name, each with its arguments."""
    if member.kind in _PASSIVE_CHECKS:
        return {name: functools.partial(check, member, root) for name, check in _PASSIVE_CHECKS[member.kind].items()}
    trial = Trial(member, Hardware.choose(device, "fp32"))
    return {name: functools.partial(rule.check, trial) for name, rule in _RULES.items()}
