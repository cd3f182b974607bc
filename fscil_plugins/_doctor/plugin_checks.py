"""Takes a built-in plugin through a few steps on the device, and compares it with the CPU."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._authoring.checks import learning
from .._authoring.checks.trial import Trial, checked_member
from .._common import defaults
from .._engine.hardware import Hardware
from .._plugins.discovery import find_plugin, from_name
from .._plugins.kinds import Trainer, Wrapper
from .._plugins.member import Member
from .comparing import CPU, GENTLE_RATE, TOLERANCE_OF_TRAINING, SameDraws, plain_kernels, require_close, watch_updates
from .generated import TinyTransformer

_TOLERANCE_OF_HEADS = 1e-2
_SHORT_TRAINING = {"epochs": 2, "lr": GENTLE_RATE}


def check_plugin(name: str, hardware: Hardware) -> str:
    plugin_class = from_name(name)
    is_trainer = issubclass(plugin_class.cls, Trainer)
    options = {**plugin_class.cls.quick_options, **(_SHORT_TRAINING if is_trainer else {})}
    member = Member[Any](name, plugin_class, options)
    helpers = _helpers_of(member)

    # First it runs as users run it: in the chosen precision, and with the device's own random numbers.
    as_it_is_used = Trial(member, hardware, helpers)
    learning.state_survives(as_it_is_used)
    if not helpers:
        learning.finite(as_it_is_used)  # A card's linear algebra has its own ways to fail on degenerate input.

    found = _results_of(Trial(member, hardware.in_fp32(), helpers))
    with plain_kernels():
        expected = _results_of(Trial(member, CPU, helpers))
    tolerance = TOLERANCE_OF_TRAINING if is_trainer else _TOLERANCE_OF_HEADS
    return ", ".join(require_close(what, found[what], expected[what], tolerance) for what in expected)


def _helpers_of(member: Member[Any]) -> Sequence[Member[Any]]:
    """Return the backbone that a plugin needs, with random weights in place of pretrained ones."""
    plugin = member.plugin
    if isinstance(plugin, Trainer) and plugin.check_backbone == defaults.CHECK_BACKBONE:
        return [Member("backbone", from_name(defaults.CHECK_BACKBONE), {})]
    if isinstance(plugin, Trainer | Wrapper):
        return [Member("backbone", find_plugin(TinyTransformer), {})]
    return []


def _results_of(trial: Trial) -> dict[str, Tensor]:
    engine = trial.new_engine()
    member = checked_member(engine)
    updates = watch_updates(member)
    with SameDraws():
        trial.learn_all(engine, trial.sample)
        results = {"outputs": trial.output(engine, trial.sample.queries)}
    return results | {"updates": updates()} if member.kind == "trainer" else results
