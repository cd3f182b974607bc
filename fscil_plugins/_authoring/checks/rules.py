"""The rules of the contract, and what a failed check tells the author to do."""

from collections.abc import Callable

import attrs

from ..._common.errors import FscilError, NotFiniteError, ShapeError
from ..._plugins.kinds import Backbone, Classifier, Trainer
from . import learning
from .trial import Trial


@attrs.frozen
class Rule:
    """One rule of the contract, how to keep it, and its check for the plugins that compute."""

    statement: str
    remedy: str
    check: Callable[[Trial], None]


RULES = {
    "shapes": Rule(
        "A plugin runs, and returns the shapes that its hooks document.",
        "Return one row per image, and one column per class seen so far.",
        learning.shapes,
    ),
    "finite": Rule(
        "Scores stay finite on degenerate input.",
        "Guard divisions by norms and variances, and regularise what you invert.",
        learning.finite,
    ),
    "repeatable": Rule(
        "One seed gives one result.",
        "Draw from the record's generator, and not from NumPy, `random` or the clock. Sort what you list.",
        learning.repeatable,
    ),
    "inputs_unchanged": Rule(
        "A hook leaves what it is given as it is.",
        "Copy first, or use operations that aren't in place.",
        learning.inputs_unchanged,
    ),
    "batch_independent": Rule(
        "An image's scores depend on that image alone, unless a classifier declares itself transductive.",
        "Take no statistics over the queries, and keep batch norm and dropout in evaluation mode.",
        learning.batch_independent,
    ),
    "predict_keeps_state": Rule(
        "Predicting learns nothing.",
        "Change state only in the hooks that learn, such as after_base and on_session.",
        learning.predict_keeps_state,
    ),
    "state_survives": Rule(
        "A saved plugin goes on as if it had never stopped.",
        "Keep all that is learned in learned() fields, or implement save_state and load_state.",
        learning.state_survives,
    ),
    "device_discipline": Rule(
        "Tensors are made on the record's device.",
        "Give new tensors and layers device=session.device or training.device, or derive them from given tensors.",
        learning.device_discipline,
    ),
}

_FOR_TRAINING = "Lower the learning rate in quick_options, and guard divisions by norms and variances."
_FOR_DEGENERATE_INPUT = "Allow for a class of one image, for equal images, and for more dimensions than images."

# The remedies of the kinds that take no part in learning, where they aren't the rule's own.
_PASSIVE_REMEDIES = {
    ("dataset", "shapes"): "Give each item a name of its own, an index into the classes and a readable image.",
    ("dataset", "repeatable"): "Sort what you list, and draw nothing at random.",
    ("metric", "shapes"): "Return a number for each of the declared figures.",
    ("metric", "finite"): "Allow for equal scores and for very large ones.",
}
_FOR_MISSING_DATA = "Name the folder that holds the data with --root, or in Python with `root`."


class DoesNotRunError(AssertionError):
    """The plugin fails on ordinary input, so every other check would fail for the same cause."""


def failure_of(check: str, error: FscilError, trial: Trial) -> AssertionError:
    """Return the verdict on a failed check, with the remedy for its cause, which may be another rule's."""
    try:
        if check == "shapes":
            raise error
        learning.shapes(trial)
    except FscilError as cause:
        return DoesNotRunError(_verdict(check, cause, "shapes", _remedy_by_type(cause, trial) or _to_run(trial)))
    own_remedy = _FOR_DEGENERATE_INPUT if check == "finite" else RULES[check].remedy
    return AssertionError(_verdict(check, error, check, _remedy_by_type(error, trial) or own_remedy))


def passive_failure_of(check: str, error: FscilError, kind: str) -> AssertionError:
    if kind == "dataset" and isinstance(error.__cause__, FileNotFoundError):
        return DoesNotRunError(_verdict(check, error, "shapes", _FOR_MISSING_DATA))
    return AssertionError(_verdict(check, error, check, _PASSIVE_REMEDIES.get((kind, check), RULES[check].remedy)))


def _verdict(check: str, error: FscilError, rule: str, remedy: str) -> str:
    return f"{check}: {error} Rule: {RULES[rule].statement} Remedy: {remedy}"


def _remedy_by_type(error: FscilError, trial: Trial) -> str | None:
    plugin = trial.composition.members[-1].plugin
    if isinstance(error, ShapeError):
        is_for_features = not isinstance(plugin, Classifier) and trial.branches
        return "Return one row per image, of the declared width." if is_for_features else RULES["shapes"].remedy
    if isinstance(error, NotFiniteError):
        return _FOR_TRAINING if isinstance(plugin, Trainer) else RULES["finite"].remedy
    return None


def _to_run(trial: Trial) -> str:
    """The plugin has raised an exception. That may be a fault of its own, or the check's setting doesn't suit it."""
    *helpers, member = trial.composition.members
    remedy = "Mend that. If the check's data is too small for its options, give others in quick_options or with --set."
    if helpers:
        names, first = ",".join(helper.alias for helper in helpers), trial.branches[0]
        return (
            f"{remedy} It ran on {names} at {first.preprocessing.size} px. If it needs another backbone, name that in "
            f"check_backbone or with --backbone. For larger images, add --set {first.alias}.size=224."
        )
    if isinstance(member.plugin, Classifier):
        return f"{remedy} It got random features. For a real backbone, name one in check_backbone or with --backbone."
    return (
        "Mend that, or give it the options that it needs with --set." if isinstance(member.plugin, Backbone) else remedy
    )
