"""Drives an engine through one seed's sessions, and tests it after each."""

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import attrs
from torch import Tensor

from .._common.progress import progress
from .._engine.engine import Engine
from .._engine.later_training import take_results
from .._engine.networks.training_session import ShowEpoch, show_to_nobody
from .cost import watching_memory
from .encoded import Encoded, EncodedSession
from .evaluator import Evaluator
from .heads import HeadRecord, LiveHead
from .job import Job
from .observing import Observing

_QUERIES_AT_ONCE = 4096
_USES_NAMES = "It reads the class names, which are extra information."


@attrs.frozen
class SeedRun:
    """What one job gave with one seed.

    Attributes:
        record: its entry in the result's `runs`.
        notes: what the result should say about it.
        caveats: what every table should say about it.
        predictions: each test item's name, its class and its predicted class, after the last session.
        encoded_images: the number of images that weren't in the cache.
        trained_backbones: the number of trainings that weren't in the cache.
    """

    record: dict[str, Any]
    notes: list[str]
    caveats: list[str]
    predictions: list[tuple[str, str, str]]
    encoded_images: int
    trained_backbones: int


@attrs.define
class Reusable:
    """What runs on the same features hand on to each other. The records are by their classifiers' learning keys."""

    encoded: Encoded | None = None
    records: dict[str, HeadRecord] = attrs.field(factory=dict)


def run_seed(
    job: Job, seed: int, reusable: Reusable, keep: Collection[str] = (), observing: Observing | None = None
) -> SeedRun:
    """Run a job on what is `reusable`. That gains the records of the classifiers whose learning keys are in `keep`."""
    evaluator = Evaluator(job.composition, job.splits[seed])
    keys = [classifier.learning_key for classifier in job.composition.classifiers]
    with watching_memory(job.hardware.device) as peaks:
        show_epoch = functools.partial(observing.epoch, seed) if observing else show_to_nobody
        encoded = reusable.encoded = reusable.encoded or Encoded(job, seed, show_epoch)
        engine = encoded.new_engine(job)
        engine.classifiers = [one for one in engine.classifiers if one.learning_key not in reusable.records]
        live = {
            one.learning_key: LiveHead(engine, one, keep_logits=one.learning_key in keep) for one in engine.classifiers
        }
        heads = [live.get(key) or reusable.records[key] for key in keys]
        try:
            _run_sessions(engine, encoded, heads, evaluator, observing, show_epoch)
            for head in live.values():
                head.finish()
        finally:
            for classifier in engine.classifiers:
                classifier.discard()
    reusable.records |= {key: head.record for key, head in live.items() if key in keep}
    return _seed_run(job, engine, encoded, evaluator, list(map(_record_of, heads)), peaks)


def _curves_of(engine: Engine) -> dict[str, list[dict[str, Any]]]:
    return {alias: curve for network in engine.networks for alias, curve in network.curves.items()}


def _record_of(head: LiveHead | HeadRecord) -> HeadRecord:
    return head.record if isinstance(head, LiveHead) else head


def _logits_of(
    head: LiveHead | HeadRecord, session: int, rows: Sequence[int], encoded: EncodedSession
) -> Iterable[Tensor]:
    if isinstance(head, HeadRecord):
        return head.logits[session]
    return head.test(rows, encoded.features_of, _QUERIES_AT_ONCE)


def _run_sessions(
    engine: Engine,
    encoded: Encoded,
    heads: Sequence[LiveHead | HeadRecord],
    evaluator: Evaluator,
    observing: Observing | None,
    show_epoch: ShowEpoch,
) -> None:
    split = evaluator.split
    with progress(f"Sessions, seed {engine.seed}", len(split.train)) as advance:
        for session, rows in enumerate(split.train):
            current = encoded.session(session, show_epoch)
            take_results(engine, current.results)
            if observing:
                observing.other_epochs(engine.seed, _curves_of(engine))
            if rows:
                engine.learn(current.features_of(rows), split.labels_of(rows), split.classes)
            else:
                names = split.classes[engine.classes :][: split.session_sizes[session]]
                engine.learn_names(names, like=current.features_of(rows))
            queries = evaluator.queries()
            query_rows = [split.test[position] for position in queries]
            chunks = [_logits_of(head, session, query_rows, current) for head in heads]
            for start, *logits in zip(range(0, len(queries), _QUERIES_AT_ONCE), *chunks, strict=True):
                on_device = [values.to(engine.hardware.device) for values in logits]
                evaluator.add(queries[start : start + _QUERIES_AT_ONCE], on_device)
            figures = evaluator.end_session([_record_of(head).weight_norms[session] for head in heads])
            if observing:
                observing.session(engine.seed, figures)
            advance(1)


def _seed_run(
    job: Job,
    engine: Engine,
    encoded: Encoded,
    evaluator: Evaluator,
    records: Sequence[HeadRecord],
    peaks: dict[str, Any],
) -> SeedRun:
    split = evaluator.split
    classifiers = job.composition.classifiers
    notes = split.notes + encoded.notes
    if stored_images := sum(record.stored_images for record in records) + _images_of_trainers(job, engine):
        notes.append(f"The method keeps {stored_images} training images.")
    pairs = zip(classifiers, records, strict=True)
    caveats = [f"{classifier.alias}: {caveat}" for classifier, record in pairs for caveat in record.caveats]
    caveats += [f"{classifier.alias}: {_USES_NAMES}" for classifier in job.composition.readers_of_names]
    return SeedRun(
        record={
            "seed": engine.seed,
            **evaluator.as_json(),
            "stored_images": stored_images,
            "transductive": any(classifier.plugin.transductive for classifier in classifiers),
            "training": _curves_of(engine),
            "feature_map": encoded.feature_map,
            "cost": _cost(encoded, records) | encoded.size | peaks,
        },
        notes=notes,
        caveats=caveats,
        predictions=[
            (job.data.items[row].name, split.classes[label], split.classes[predicted])
            for row, label, predicted in zip(split.test, evaluator.labels, evaluator.predicted, strict=True)
        ],
        encoded_images=encoded.images_encoded,
        trained_backbones=sum(network.trainings_run for network in encoded.engine.networks),
    )


def _images_of_trainers(job: Job, engine: Engine) -> int:
    """Count what the trainers of later sessions keep. A method that classifies has counted its own."""
    counted = {classifier.alias for classifier in job.composition.classifiers}
    trainers = [branch.trainers[-1] for branch in engine.branches if branch.trains_in_sessions]
    return sum(trainer.plugin.stored_images for trainer in trainers if trainer.alias not in counted)


def _cost(encoded: Encoded, records: Sequence[HeadRecord]) -> dict[str, Any]:
    seconds = encoded.seconds | {stage: sum(one.seconds[stage] for one in records) for stage in records[0].seconds}
    sizes = [tensor.nbytes for network in encoded.engine.networks for tensor in network.save_state().values()]
    sizes += [record.state_bytes or 0 for record in records]
    return {
        "seconds": {stage: round(value, 4) for stage, value in seconds.items()},
        "cached": encoded.cached_stages,
        "state_bytes": sum(sizes) if all(record.state_bytes is not None for record in records) else None,
    }
