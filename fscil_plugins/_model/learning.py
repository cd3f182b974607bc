"""Derives a model's classifiers and its calibration from its table.

The result depends on the table alone, and not on the edits that led to it. Choosing settings and calibrating take most
of the time, so in a large model they leave out the last few classes. Adding a class then seldom changes what they
depend on, and their earlier results still hold.
"""

import hashlib

import attrs
import numpy as np
from loguru import logger

from .._common.digests import digest_of
from .._common.errors import FscilError
from .._engine.engine import Engine
from .calibrating.calibration import Calibration
from .calibrating.familiarity import Centroids, unit_features
from .calibrating.folds import calibrate, obstacle_to_calibration
from .table import Table

LEAST_CLASSES = 2

# The number of classes is rounded down to this many binary digits, which leaves out less than a ninth of them.
_BINARY_DIGITS_KEPT = 4
_LEAST_PHOTOS_KEPT = 256


@attrs.frozen(eq=False, kw_only=True)
class Learned:
    """What is derived from a table. A model file stores it, so that loading and predicting derive nothing.

    Attributes:
        engine: the plugins, with their state.
        centroids: where the classes' looks lie.
        calibration: what gives probabilities and thresholds, or else None.
        why_uncalibrated: the reason for that.
        basis: a digest of the rows on which the settings were chosen and the calibration was made.
    """

    engine: Engine
    centroids: Centroids
    calibration: Calibration | None
    why_uncalibrated: str | None
    basis: str

    @property
    def temperature(self) -> float:
        """What the aggregator's scores are divided by, before the softmax that gives probabilities."""
        return float(self.calibration.temperature) if self.calibration else 1.0


def learns_at_once(engine: Engine) -> bool:
    return all(classifier.plugin.learns_at_once for classifier in engine.classifiers)


def reads_names(engine: Engine) -> bool:
    reads_text = any("class_names" in classifier.plugin.reads for classifier in engine.classifiers)
    return reads_text or bool(engine.composition.readers_of_names)


def learn_table(engine: Engine, table: Table, earlier: Learned | None = None, *, is_taught: bool = False) -> Learned:
    """Teach the table to new classifiers like the engine's, unless it `is_taught` already, and calibrate them.

    `earlier` was derived by the same plugins from another table, and may save work.
    """
    if table.named:
        engine.composition.check_learns_names_alone()
    engine.read_names(table.all_classes)
    if learns_at_once(engine):
        table = attrs.evolve(table.in_order_of_content(), class_steps=np.zeros_like(table.class_steps))
    else:
        table = table.in_order_of_names()  # A classifier that draws from its rows then does so as in a benchmark.
    part = _settled_part(engine, table)
    basis = _digest_of(engine, part)
    if earlier and earlier.basis == basis:
        engine = engine if is_taught else _taught(engine, table, choices=earlier.engine)
        return attrs.evolve(earlier, engine=engine, centroids=centroids_of(engine, table))

    if not is_taught:
        chooser = _taught(engine, part) if learns_at_once(engine) and len(part) < len(table) else None
        engine = _taught(engine, table, choices=chooser)
    calibration, obstacle = _calibration(engine, part, earlier)
    centroids = centroids_of(engine, table)
    return Learned(engine=engine, centroids=centroids, calibration=calibration, why_uncalibrated=obstacle, basis=basis)


def centroids_of(engine: Engine, table: Table) -> Centroids:
    assert table.features
    return Centroids.of(unit_features(engine, table.features), table.labels.tolist())


def _base_session(table: Table) -> int:
    """Return the number of classes that are learned first. Later steps join in where edits have left too few."""
    return int((table.class_steps <= table.class_steps[LEAST_CLASSES - 1]).sum())


def _taught(like: Engine, table: Table, choices: Engine | None = None) -> Engine:
    """Learn the classes of each step as one session, with all the photos that they have now."""
    assert table.features
    engine = like.untaught(choices)
    steps = table.class_steps.clip(min=table.class_steps[_base_session(table) - 1])
    rows_by_class = table.rows_by_class()
    for step in np.unique(steps):
        rows = np.concatenate([rows_by_class[label] for label in np.flatnonzero(steps == step)])
        engine.learn(table.features.select(rows.tolist()), table.labels[rows].tolist(), table.classes)
    if table.named:
        engine.learn_names(table.named, like=table.features)
    return engine


def _settled_part(engine: Engine, table: Table) -> Table:
    classes = len(table.classes)
    kept = classes - classes % 2 ** max(0, classes.bit_length() - _BINARY_DIGITS_KEPT)
    if not learns_at_once(engine):
        kept = max(kept, _base_session(table))  # That is where such classifiers choose their settings.
    rows = np.flatnonzero(table.labels < kept)
    return (table.select(rows) if len(rows) >= _LEAST_PHOTOS_KEPT else table).in_order_of_content()


def _digest_of(engine: Engine, part: Table) -> str:
    rows = hashlib.sha256(np.stack([part.marks, part.labels]).tobytes()).hexdigest()
    return digest_of(rows, _base_session(part), part.classes if reads_names(engine) else None)


def _calibration(engine: Engine, part: Table, earlier: Learned | None) -> tuple[Calibration | None, str | None]:
    """Return the calibration, or else the reason why there is none."""
    if obstacle := obstacle_to_calibration(engine.composition, part):
        return None, obstacle
    try:
        return calibrate(engine, part, _base_session(part)), None
    except FscilError as error:  # A classifier may insist on more shots than a fold leaves it.
        if earlier and earlier.calibration:
            logger.warning("The model keeps its earlier calibration. {}", error)
            return earlier.calibration, None
        return None, f"cross-validation fails ({error})"
