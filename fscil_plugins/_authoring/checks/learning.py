"""The checks of the plugins that compute: backbones, trainers, wrappers, classifiers and aggregators."""

from collections.abc import Iterator, Mapping

import attrs
import torch
from torch import Tensor

from ..._common.errors import FscilError, ShapeError
from ..._plugins.kinds import Backbone
from ...hookspecs import Queries, Session, Training
from . import samples
from .trial import Trial, checked_member, select_rows

# Sums in another order differ in their last digits. These tolerances are shares of the largest value.
_TOLERANCE_ON_CPU = 1e-4
_TOLERANCE_ON_CUDA = 1e-2
_SMALLEST_SCALE = 1e-6

_OTHER_BATCHES = ([0], [7], [5, 0, 7, 2, 3])  # Rows of the sample's queries.


def shapes(trial: Trial) -> None:
    """The engine checks the shapes of what hooks return. This adds the width that a backbone declares."""
    engine = trial.new_engine()
    for inputs, labels in trial.sample.sessions:
        trial.learn_session(engine, inputs, labels)
        output = trial.output(engine, trial.sample.queries)
    if isinstance(checked_member(engine).plugin, Backbone):
        declared = trial.branches[0].weights.dimensions
        if output.shape[1] != declared:
            raise ShapeError(f"describe says {declared} dimensions, and encode gives {output.shape[1]}.")


def finite(trial: Trial) -> None:
    for sample in samples.degenerate(images=bool(trial.branches)):
        try:
            trial.final_output(sample)
        except FscilError as error:
            raise type(error)(f"With {sample.name}: {error}") from error


def repeatable(trial: Trial) -> None:
    first = trial.final_output(trial.sample)
    second = trial.final_output(trial.sample)
    _require_close(first, second, "Two runs with one seed differ.")


def inputs_unchanged(trial: Trial) -> None:
    watched: list[tuple[str, Tensor, Tensor]] = []  # The running hook, with each tensor that it got and a copy.

    def before(hook: str, arguments: Mapping[str, object]) -> None:
        watched[:] = [(hook, tensor, tensor.clone()) for tensor in _tensors_in(arguments)]

    def after() -> None:
        for hook, tensor, copy in watched:
            if not torch.equal(tensor, copy):
                raise FscilError(f"{hook} changed a tensor that it was given.")

    engine = trial.new_engine()
    checked_member(engine).monitor(before, after)
    trial.learn_all(engine, trial.sample)
    trial.output(engine, trial.sample.queries)


def batch_independent(trial: Trial) -> None:
    engine = trial.new_engine()
    if engine.is_transductive:
        return
    trial.learn_all(engine, trial.sample)
    together = trial.output(engine, trial.sample.queries)
    for rows in _OTHER_BATCHES:
        apart = trial.output(engine, select_rows(trial.sample.queries, rows))
        _require_close(together[rows], apart, "An image gets other scores in another batch.")


def predict_keeps_state(trial: Trial) -> None:
    engine = trial.new_engine()
    trial.learn_all(engine, trial.sample)
    before = {name: tensor.clone() for name, tensor in engine.save_state().items()}
    first = trial.output(engine, trial.sample.queries)
    after = engine.save_state()
    if after.keys() != before.keys() or not all(torch.equal(after[name], before[name]) for name in before):
        raise FscilError("The learned state differs after a prediction.")
    second = trial.output(engine, trial.sample.queries)
    _require_close(first, second, "A second prediction differs from the first.")


def state_survives(trial: Trial) -> None:
    """One engine runs through, while another is saved and loaded after every session."""
    base_session, *later_sessions = trial.sample.sessions
    unbroken = trial.new_engine()
    trial.learn_session(unbroken, *base_session)
    interrupted = trial.saved_and_loaded(unbroken)
    for session in later_sessions:
        trial.learn_session(unbroken, *session)
        trial.learn_session(interrupted, *session)
        interrupted = trial.saved_and_loaded(interrupted)
    expected = trial.output(unbroken, trial.sample.queries)
    found = trial.output(interrupted, trial.sample.queries)
    _require_close(expected, found, "Its predictions differ after it is saved and loaded.")


def device_discipline(trial: Trial) -> None:
    """With "meta" as the default device, a tensor that is made without naming a device has no values."""
    expected = trial.final_output(trial.sample)
    try:
        with torch.device("meta"):
            found = trial.final_output(trial.sample)
        _require_close(expected, found, "Its results depend on torch's default device.")
    except (RuntimeError, NotImplementedError) as error:  # The engine has met a tensor that the plugin left there.
        raise FscilError(f"A tensor is on torch's default device: {error}") from error


def _require_close(first: Tensor, second: Tensor, fault: str) -> None:
    scale = max(_SMALLEST_SCALE, float(first.abs().max()))
    tolerance = _TOLERANCE_ON_CUDA if first.is_cuda else _TOLERANCE_ON_CPU
    if first.shape != second.shape or not torch.allclose(first, second, rtol=0, atol=tolerance * scale):
        raise FscilError(fault)


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        for inner in value.values():
            yield from _tensors_in(inner)
    elif isinstance(value, Session | Queries | Training):
        yield from _tensors_in(attrs.asdict(value, recurse=False))
