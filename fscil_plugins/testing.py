"""The contract that every plugin must keep, as checks for pytest. `fscil plugins check` runs the same ones.

@pytest.mark.parametrize("check", checks_for("mine"))
def test_contract(check):
    check_plugin("mine", check)
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import fscil_registry as registry

from ._checks import learning, passive
from ._checks.trial import Trial
from ._errors import FscilError
from ._loading import locate
from ._member import Member
from ._options import options_of
from ._plugin import KINDS, Plugin

__all__ = ["check_plugin", "checks_for"]

_RULES = {
    "shapes": (
        "A plugin runs, and returns the shapes that its hooks document.",
        "Give one row an image, and one column for each class seen so far.",
    ),
    "finite": (
        "Scores stay finite on degenerate input.",
        "Guard divisions by norms and variances, and regularise what you invert.",
    ),
    "repeatable": (
        "One seed gives one result.",
        "Draw from the record's generator, and not from NumPy, `random` or the clock. Sort what you list.",
    ),
    "inputs_unchanged": (
        "A hook leaves what it is given as it is.",
        "Copy first, or use operations that aren't in place.",
    ),
    "batch_independent": (
        "An image's scores depend on that image alone.",
        "Take no statistics over the queries, and keep batch norm and dropout in evaluation mode.",
    ),
    "predict_keeps_state": (
        "Predicting learns nothing.",
        "Change state only in after_base and on_session.",
    ),
    "state_survives": (
        "A saved plugin goes on as if it had never stopped.",
        "Keep all that is learned in learned() fields, or implement save_state and load_state.",
    ),
    "device_discipline": (
        "Tensors are made on the record's device.",
        "Pass device=session.device, or derive new tensors from given ones, as with new_zeros.",
    ),
}

_PASSIVE: dict[str, dict[str, Callable[[Member[Any], Path | None], None]]] = {
    "dataset": {"shapes": passive.dataset_shapes, "repeatable": passive.dataset_repeatable},
    "observer": {"inputs_unchanged": passive.observer_inputs_unchanged},
}


def checks_for(plugin: str | Plugin | type[Plugin]) -> list[str]:
    """The names of the checks that apply to a plugin: an installed name, `FILE.py:Class`, a class or an object."""
    return list(_PASSIVE.get(locate(plugin, tuple(KINDS)).kind, _RULES))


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
        options: laid over the object's options, or else over the class's `quick_options`.
        root: where a data set's files are.
        device: cpu or cuda.
    """
    origin, names = locate(plugin, tuple(KINDS)), checks_for(plugin)
    if check and check not in names:
        raise FscilError(f"A {origin.kind} has no check '{check}'. {registry.suggest(check, names)}")
    own = {name: getattr(plugin, name) for name in options_of(origin.cls)} if isinstance(plugin, Plugin) else None
    given = {key.removeprefix(f"{origin.name}."): value for key, value in (options or {}).items()}
    member: Member[Any] = Member(origin.name, origin, {**(own or origin.cls.quick_options), **given})
    trial = None if origin.kind in _PASSIVE else Trial(member, device)
    for name in [check] if check else names:
        try:
            if trial:
                getattr(learning, name)(trial)
            else:
                _PASSIVE[origin.kind][name](member, Path(root) if root else None)
        except FscilError as error:
            rule, remedy = _RULES[name]
            raise AssertionError(f"{name}: {error} Rule: {rule} Remedy: {remedy}") from error
