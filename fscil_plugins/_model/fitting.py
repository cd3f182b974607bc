"""Learns a new model's base classes."""

from loguru import logger

from .._common.cache import new_fresh_token
from .._common.errors import FscilError
from .._data.items import Data, inputs_of
from .._engine.branch import make_branches
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._plugins.composition import Composition
from .calibration import calibrate, obstacle_to_calibration, unit_features
from .probe import probe_features
from .state import LEAST_CLASSES, ModelState, centroids_of, rows_by_class


def fit_base_classes(
    composition: Composition, data: Data, seed: int, device: str, precision: str, fresh: bool
) -> ModelState:
    """Run one base session on all of `data`, and calibrate the result if that is possible."""
    if composition.observers:
        raise FscilError(f"'{composition.observers[0].alias}' observes benchmark runs, and has no place in a model.")
    if composition.metrics:
        raise FscilError(f"'{composition.metrics[0].alias}' measures benchmark runs, and has no place in a model.")
    rows = rows_by_class(data)
    if len(rows) < LEAST_CLASSES:
        raise FscilError(f"A model needs at least two classes, and there is only '{data.classes[0]}'.")
    branches = make_branches(composition)
    for branch in branches:
        for note in branch.checked_notes(list(rows), list(rows)):
            logger.warning("{}", note)
    check_memory(composition, len(rows), sum(branch.weights.dimensions for branch in branches))

    engine = Engine(
        composition, branches, Hardware.choose(device, precision), seed, new_fresh_token() if fresh else None
    )
    inputs = inputs_of(data)
    labels = [item.label for item in data.items]
    engine.train(inputs, labels, list(rows))
    features = engine.encode(inputs)
    engine.forget_doubtful_work()
    engine.learn(features, labels, list(rows))

    obstacle = obstacle_to_calibration(composition, labels)
    if obstacle:
        logger.warning("The probabilities use fixed defaults, and the model can't reject images: {}.", obstacle)
    return ModelState(
        engine=engine,
        classes=list(rows),
        counts=[len(class_rows) for class_rows in rows.values()],
        base_classes=len(rows),
        centroids=centroids_of(unit_features(engine, features), rows),
        probes=[probe_features(network) for network in engine.networks],
        precision=precision,
        calibration=None if obstacle else calibrate(engine, features, labels, list(rows)),
        why_uncalibrated=obstacle,
    )
