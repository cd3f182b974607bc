"""The checks of plugins that compute: backbones, trainers, classifiers and aggregators. A fault is an `FscilError`."""

from collections.abc import Iterator, Mapping

import attrs
import torch
from torch import Tensor

from .._errors import FscilError
from .._plugin import Backbone
from .._records import Queries, Session, Training
from . import samples
from .trial import Trial


def _require_close(first: Tensor, second: Tensor, fault: str) -> None:
    """Sums in another order differ in their last digits."""
    tolerance = (1e-2 if first.is_cuda else 1e-4) * max(1e-6, float(first.abs().max()))
    if first.shape != second.shape or not torch.allclose(first, second, rtol=0, atol=tolerance):
        raise FscilError(fault)


def _final_output(trial: Trial, sample: samples.Sample) -> Tensor:
    return trial.output(trial.learn(trial.engine(), sample), sample.queries)


def shapes(trial: Trial) -> None:
    sample, engine = samples.ordinary(trial.images), trial.engine()
    for session in range(len(sample.sessions)):
        output = trial.output(trial.learn(engine, sample, slice(session, session + 1)), sample.queries)
    if (
        isinstance(trial.composition.members[-1].plugin, Backbone)
        and output.shape[1] != trial.setups[0].weights.dimensions
    ):
        raise FscilError(
            f"describe says {trial.setups[0].weights.dimensions} dimensions, and encode gives {output.shape[1]}."
        )


def finite(trial: Trial) -> None:
    for sample in samples.degenerate(trial.images):
        try:
            _final_output(trial, sample)
        except FscilError as error:
            raise FscilError(f"With {sample.name}: {error}") from error


def repeatable(trial: Trial) -> None:
    sample = samples.ordinary(trial.images)
    _require_close(_final_output(trial, sample), _final_output(trial, sample), "Two runs with one seed differ.")


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from (tensor for inner in value.values() for tensor in _tensors(inner))
    elif isinstance(value, Session | Queries | Training):
        yield from _tensors(attrs.asdict(value, recurse=False))


def inputs_unchanged(trial: Trial) -> None:
    sample, engine = samples.ordinary(trial.images), trial.engine()
    watched: list[tuple[str, Tensor, Tensor]] = []

    def before(hook: str, arguments: Mapping[str, object]) -> None:
        watched[:] = [(hook, tensor, tensor.clone()) for tensor in _tensors(arguments)]

    def after() -> None:
        for hook, tensor, copy in watched:
            if not torch.equal(tensor, copy):
                raise FscilError(f"{hook} changed a tensor that it was given.")

    engine.composition.members[-1].monitor(before, after)
    trial.output(trial.learn(engine, sample), sample.queries)


def batch_independent(trial: Trial) -> None:
    sample = samples.ordinary(trial.images)
    engine = trial.learn(trial.engine(), sample)
    together = trial.output(engine, sample.queries)
    for rows in ([0], [7], [5, 0, 7, 2, 3]):
        _require_close(
            together[rows], trial.output(engine, sample.queries, rows), "An image scores otherwise in another batch."
        )


def predict_keeps_state(trial: Trial) -> None:
    sample = samples.ordinary(trial.images)
    engine = trial.learn(trial.engine(), sample)
    state = {name: tensor.clone() for name, tensor in engine.save_state().items()}
    first = trial.output(engine, sample.queries)
    later = engine.save_state()
    if later.keys() != state.keys() or not all(torch.equal(later[name], state[name]) for name in state):
        raise FscilError("The learned state differs after a prediction.")
    _require_close(first, trial.output(engine, sample.queries), "A second prediction differs from the first.")


def state_survives(trial: Trial) -> None:
    sample = samples.ordinary(trial.images)
    kept, saved = (trial.learn(trial.engine(), sample, slice(1)),) * 2
    for session in range(1, len(sample.sessions)):
        step = slice(session, session + 1)
        saved, kept = trial.learn(trial.restored(saved), sample, step), trial.learn(kept, sample, step)
    outputs = (trial.output(engine, sample.queries) for engine in (kept, trial.restored(saved)))
    _require_close(next(outputs), next(outputs), "It predicts otherwise after being saved and loaded.")


def device_discipline(trial: Trial) -> None:
    sample = samples.ordinary(trial.images)
    expected = _final_output(trial, sample)
    try:
        with torch.device("meta"):
            found = _final_output(trial, sample)
        _require_close(expected, found, "Its results depend on torch's default device.")
    except (RuntimeError, NotImplementedError) as error:  # The engine has met a tensor that the plugin left there.
        raise FscilError(f"A tensor is on torch's default device: {error}") from error
