"""Learns a new model's base classes."""

import attrs
from loguru import logger

from .._common.cache import new_fresh_token
from .._common.errors import FscilError
from .._data.items import Data, inputs_of
from .._data.names import warn_of_similar_names
from .._engine.engine import Engine
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._engine.networks.branch import Branch, make_branches
from .._plugins.composition import Composition
from .calibrating.familiarity import unit_features
from .calibrating.folds import calibrate, obstacle_to_calibration
from .calibrating.growth import Growth, can_recalibrate
from .edits.learned_photos import LearnedPhotos
from .files.probe import probe_features
from .state import LEAST_CLASSES, ModelState, centroids_of, rows_by_class

FRAMES = ("whole", "centre")

# Photos of up to 3:2 are better off with the backbone's own crop, which enlarges their subject.
_WIDEST_ORDINARY_PHOTO = 1.55


def fit_base_classes(
    composition: Composition, data: Data, seed: int, device: str, precision: str, fresh: bool, frame: str
) -> ModelState:
    """Run one base session on all of `data`, and calibrate the result if that is possible."""
    if composition.observers:
        raise FscilError(f"'{composition.observers[0].alias}' observes benchmark runs, and has no place in a model.")
    if composition.metrics:
        raise FscilError(f"'{composition.metrics[0].alias}' measures benchmark runs, and has no place in a model.")
    rows = rows_by_class(data)
    if len(rows) < LEAST_CLASSES:
        raise FscilError(f"A model needs at least two classes, and there is only '{data.classes[0]}'.")
    warn_of_similar_names(rows)
    branches = [_with_frame(branch, frame) for branch in make_branches(composition)]
    for branch in branches:
        for note in branch.checked_notes(list(rows), list(rows)):
            logger.warning("{}", note)
    check_memory(composition, len(rows), sum(branch.weights.dimensions for branch in branches))

    hardware = Hardware.choose(device, precision)
    hardware.announce()
    engine = Engine(composition, branches, hardware, seed, new_fresh_token() if fresh else None)
    inputs = inputs_of(data)
    labels = [item.label for item in data.items]
    engine.train(inputs, labels, list(rows))
    features = engine.encode(inputs)
    engine.forget_doubtful_work()
    engine.learn(features, labels, list(rows))

    obstacle = obstacle_to_calibration(composition, labels)
    if obstacle:
        logger.warning("The probabilities use fixed defaults, and the model can't reject images: {}.", obstacle)
    calibration = None if obstacle else calibrate(engine, features, labels, list(rows))
    if hardware != hardware.on_any_cpu():
        engine = engine.moved_to(hardware.on_any_cpu())
    return ModelState(
        engine=engine,
        classes=list(rows),
        counts=[len(class_rows) for class_rows in rows.values()],
        base_classes=len(rows),
        centroids=centroids_of(unit_features(engine, features), rows),
        probes=[probe_features(network) for network in engine.networks],
        precision=precision,
        calibration=calibration,
        why_uncalibrated=obstacle,
        growth=Growth(calibration) if can_recalibrate(engine) else None,
        photos=LearnedPhotos().with_photos(data, list(rows)),
    )


def _with_frame(branch: Branch, frame: str) -> Branch:
    """Let a branch see wide frames whole, unless it squashes them anyway or the user has chosen its crop."""
    preprocessing = branch.preprocessing
    if frame == "centre" or preprocessing.squash or branch.backbone.plugin.resize is not None:
        return branch
    return attrs.evolve(branch, preprocessing=attrs.evolve(preprocessing, whole_if_wider=_WIDEST_ORDINARY_PHOTO))
