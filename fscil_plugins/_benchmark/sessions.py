"""Drives the engine through one seed's sessions, and tests it after each."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
from torch import Tensor

from .._common.errors import listing
from .._common.progress import progress
from .._data.features_file import ExportedFeatures
from .._data.items import Data, images_of, inputs_of
from .._data.lazy_image import DamagedImagesError, damaged_images_error, problems_of
from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.networks.weights_export import export_weights
from .._plugins.composition import Composition
from .cost import CostMeter
from .evaluator import Evaluator
from .job import Job
from .split import Split

T = TypeVar("T")

_QUERIES_AT_ONCE = 4096


@attrs.frozen
class SeedRun:
    """What one job gave with one seed.

    Attributes:
        record: its entry in the result's `runs`.
        notes: what the result should say about it.
        predictions: each test item's name, its class and its predicted class, after the last session.
        encoded_images: the number of images that weren't in the cache.
        trained_backbones: the number of trainings that weren't in the cache.
    """

    record: dict[str, Any]
    notes: list[str]
    predictions: list[tuple[str, str, str]]
    encoded_images: int
    trained_backbones: int


def run_seed(jobs: Sequence[Job], seed: int, weights_file: Path | None = None) -> list[SeedRun]:
    """Run jobs that differ only in their classifiers, temperatures and aggregators. What they share is fitted once.

    If there is a `weights_file`, the trained network is exported to it.
    """
    data = jobs[0].data
    split = jobs[0].splits[seed]
    engine = _shared_engine(jobs, seed)
    scorers = [_JobScorer(job, split, engine) for job in jobs]
    meter = CostMeter(engine)
    with meter.watching_memory():
        with meter.stage("train"):
            _train(engine, data, split)
        if weights_file:
            export_weights(weights_file, engine.networks, split.base_classes, len(data.classes))
        with meter.stage("encode"):
            features = _FeaturesByRow(_encode(engine, data, split), split.rows)
        engine.forget_doubtful_work()
        _run_sessions(engine, features, split, scorers)
    notes = split.notes + _notes_on_leaks(data, split)
    for encoder in engine.encoders:
        notes += encoder.notes
    return [_seed_run(scorer, engine, meter, data, notes) for scorer in scorers]


class _FeaturesByRow:
    """The features of all the items of a split, which are looked up by their rows in `Data.items`."""

    def __init__(self, features: Features, rows: Sequence[int]) -> None:
        self._features = features
        self._index_of = {row: index for index, row in enumerate(rows)}

    def of(self, rows: Sequence[int]) -> Features:
        return self._features.select([self._index_of[row] for row in rows])


class _JobScorer:
    """One job's evaluator, which knows which of a shared engine's classifiers are the job's."""

    def __init__(self, job: Job, split: Split, engine: Engine) -> None:
        self.evaluator = Evaluator(job.composition, split)
        engine_keys = [classifier.learning_key for classifier in engine.classifiers]
        self._indices = [engine_keys.index(classifier.learning_key) for classifier in job.composition.classifiers]

    def pick(self, per_engine_classifier: Sequence[T]) -> list[T]:
        """Of one value for each of the engine's classifiers, return those of the job's, in the job's order."""
        return [per_engine_classifier[index] for index in self._indices]


def _shared_engine(jobs: Sequence[Job], seed: int) -> Engine:
    """Return an engine that has the jobs' branches, and each of their classifiers once."""
    first = jobs[0]
    members = [member for branch in first.branches for member in branch.members]
    members += [classifier for job in jobs for classifier in job.composition.classifiers]
    distinct = {member.learning_key: member for member in members}
    return first.engine(seed, Composition(tuple(distinct.values())))


def _train(engine: Engine, data: Data, split: Split) -> None:
    base_rows = split.train[0]
    try:
        engine.train(inputs_of(data, base_rows), split.labels_of(base_rows), split.base_classes)
    except DamagedImagesError as error:
        # Training saw only the base images. The user should learn of all the damaged ones at once.
        raise damaged_images_error(problems_of(images_of(data, split.rows))) from error


def _encode(engine: Engine, data: Data, split: Split) -> Features:
    features = engine.encode(inputs_of(data, split.rows))
    return attrs.evolve(features, parts=data.parts) if isinstance(data, ExportedFeatures) else features


def _run_sessions(engine: Engine, features: _FeaturesByRow, split: Split, scorers: Sequence[_JobScorer]) -> None:
    with progress(f"Sessions, seed {engine.seed}", len(split.train)) as advance:
        for rows in split.train:
            engine.learn(features.of(rows), split.labels_of(rows), split.classes)
            _test_session(engine, features, split, scorers)
            advance(1)


def _test_session(engine: Engine, features: _FeaturesByRow, split: Split, scorers: Sequence[_JobScorer]) -> None:
    queries = scorers[0].evaluator.queries()
    at_once = len(queries) if engine.is_transductive else _QUERIES_AT_ONCE
    for start in range(0, len(queries), at_once):
        positions = queries[start : start + at_once]
        logits = engine.logits(features.of([split.test[position] for position in positions]))
        for scorer in scorers:
            scorer.evaluator.add(positions, scorer.pick(logits))
    class_weights: list[Tensor | None] = [classifier.call("class_weights") for classifier in engine.classifiers]
    for scorer in scorers:
        scorer.evaluator.end_session(scorer.pick(class_weights))


def _notes_on_leaks(data: Data, split: Split) -> list[str]:
    """Return a note if some test items have the same content as training items."""
    train_rows = list(itertools.chain(*split.train))
    train_contents = set(_contents(data, train_rows))
    test_contents = zip(split.test, _contents(data, split.test), strict=True)
    leaked = [data.items[row].name for row, content in test_contents if content in train_contents]
    if not leaked:
        return []
    return [f"{len(leaked)} test images are also training images: {listing(leaked, at_most=5)}."]


def _contents(data: Data, rows: list[int]) -> Sequence[object]:
    """Return for each row a value that is equal for items of equal content."""
    if data.features is None:
        return [image.digest for image in images_of(data, rows)]
    vectors = data.features.cpu().numpy()
    return [hash(vectors[row].tobytes()) for row in rows]


def _seed_run(scorer: _JobScorer, engine: Engine, meter: CostMeter, data: Data, notes: list[str]) -> SeedRun:
    evaluator = scorer.evaluator
    split = evaluator.split
    classifiers = scorer.pick(engine.classifiers)
    stored_images = sum(classifier.plugin.stored_images for classifier in classifiers)
    if stored_images:
        notes = [*notes, f"The classifiers keep {stored_images} training images."]
    predictions = [
        (data.items[row].name, split.classes[label], split.classes[predicted])
        for row, label, predicted in zip(split.test, evaluator.labels, evaluator.predicted, strict=True)
    ]
    return SeedRun(
        record={
            "seed": engine.seed,
            **evaluator.as_json(),
            "stored_images": stored_images,
            "transductive": any(classifier.plugin.transductive for classifier in classifiers),
            "training": {alias: curve for network in engine.networks for alias, curve in network.curves.items()},
            "cost": meter.cost_with(classifiers),
        },
        notes=notes,
        predictions=predictions,
        encoded_images=sum(encoder.images_encoded for encoder in engine.encoders),
        trained_backbones=sum(network.trained_here for network in engine.networks),
    )
