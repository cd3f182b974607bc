"""Runs jobs through their sessions, and assembles results."""

import copy
import itertools
import platform
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import attrs
import torch
from loguru import logger

from . import _metrics
from ._composition import Composition
from ._data.protocol import Plan
from ._engine import Encoded, Engine
from ._errors import FscilError, listing
from ._evaluation import Evaluator
from ._images.picture import DamagedImagesError, damaged
from ._job import Job
from ._progress import progress
from ._result import FORMAT, Result

_QUERIES_AT_ONCE = 4096


@attrs.frozen
class Outcome:
    """One job's run on one seed. `predictions` has each test item's name, its class and the predicted class."""

    run: dict[str, Any]
    notes: list[str]
    predictions: list[tuple[str, str, str]]
    encoded_images: int
    trained_backbones: int


def _shared_engine(jobs: Sequence[Job], seed: int) -> Engine:
    """An engine that has each of the jobs' classifiers once."""
    first = jobs[0]
    members = [member for part in first.composition.parts for member in part.members]
    members += [member for job in jobs for member in job.composition.classifiers]
    unique = {member.key: member for member in members}
    return Engine(Composition(tuple(unique.values())), first.setups, first.hardware, seed)


def _encode_all(engine: Engine, job: Job, plan: Plan) -> Encoded:
    inputs = job.source.inputs(list(plan.labels))
    try:
        engine.train(job.source.inputs(plan.train[0]), plan.labels_of(plan.train[0]))
    except DamagedImagesError as error:
        assert not isinstance(inputs, torch.Tensor)
        raise damaged(filter(None, (picture.problem() for picture in inputs))) from error
    return engine.encode(inputs)


def _leaks(job: Job, plan: Plan) -> list[str]:
    features, items = job.source.data.features, job.source.data.items
    rows = None if features is None else features.cpu().numpy()

    def content(row: int) -> object:
        return job.source.pictures[row].digest if rows is None else hash(rows[row].tobytes())

    train = {content(row) for row in itertools.chain(*plan.train)}
    again = [items[row].name for row in plan.test if content(row) in train]
    return [f"{len(again)} test images are also training images: {listing(again, 5)}."] if again else []


def run_seed(jobs: Sequence[Job], seed: int) -> list[Outcome]:
    """Run jobs that differ only in classifiers, temperatures and aggregators. What they share is fitted once."""
    job, plan = jobs[0], jobs[0].plans[seed]
    engine = _shared_engine(jobs, seed)
    encoded = _encode_all(engine, job, plan)
    place = {row: index for index, row in enumerate(plan.labels)}
    members = [member for member, _ in engine.classifiers]
    keys = [member.key for member in members]
    evaluators = [Evaluator(other.composition, plan) for other in jobs]
    picks = [[keys.index(member.key) for member in other.composition.classifiers] for other in jobs]
    with progress(f"Sessions, seed {seed}", len(plan.train)) as advance:
        for session, rows in enumerate(plan.train):
            engine.learn(encoded.select([place[row] for row in rows]), plan.labels_of(rows))
            seen = evaluators[0].seen(session)
            for start in range(0, len(seen), _QUERIES_AT_ONCE):
                chunk = seen[start : start + _QUERIES_AT_ONCE]
                logits = engine.logits(encoded.select([place[plan.test[index]] for index in chunk]))
                for evaluator, pick in zip(evaluators, picks, strict=True):
                    evaluator.add(chunk, [logits[index] for index in pick])
            weights = [member.call("class_weights") for member in members]
            for evaluator, pick in zip(evaluators, picks, strict=True):
                evaluator.end_session([weights[index] for index in pick])
            advance(1)
    notes = plan.notes + _leaks(job, plan) + [note for encoder in engine.encoders for note in encoder.notes]
    names = [job.source.data.items[row].name for row in plan.test]
    outcomes = []
    for evaluator, pick in zip(evaluators, picks, strict=True):
        stored = sum(members[index].plugin.stored_images for index in pick)
        answers = zip(names, evaluator.labels.tolist(), evaluator.predicted.tolist(), strict=True)
        outcome = Outcome(
            run={"seed": seed, **evaluator.result(), "stored_images": stored},
            notes=notes + ([f"The classifiers keep {stored} training images."] if stored else []),
            predictions=[(name, plan.classes[label], plan.classes[answer]) for name, label, answer in answers],
            encoded_images=sum(encoder.encoded for encoder in engine.encoders),
            trained_backbones=sum(extractor.trained_now for extractor in engine.extractors),
        )
        outcomes.append(outcome)
    return outcomes


def finish(job: Job, outcomes: Sequence[Outcome]) -> Result:
    """Assemble a job's result, and show it to the observers."""
    device = job.hardware.device
    runs = [outcome.run for outcome in outcomes]
    result = Result(
        format=FORMAT,
        config=job.describe(),
        environment={
            "python": platform.python_version(),
            "platform": platform.platform(),
            "fscil": metadata.version("fscil-plugins"),
            "torch": str(torch.__version__),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "threads": torch.get_num_threads(),
            "encoded_images": sum(outcome.encoded_images for outcome in outcomes),
            "trained_backbones": sum(outcome.trained_backbones for outcome in outcomes),
        },
        notes=list(dict.fromkeys(job.notes() + [note for outcome in outcomes for note in outcome.notes])),
        summary=_metrics.summarise(runs),
        runs=runs,
    )
    for observer in job.composition.observers:
        try:
            observer.call("on_result", result=copy.deepcopy(dict(result)))
        except FscilError as error:  # An observer changes nothing, so its failure mustn't cost the result.
            logger.warning("{}", error)
    return result


def run_job(job: Job) -> tuple[Result, list[Outcome]]:
    for part, setup in zip(job.composition.parts, job.setups, strict=True):
        logger.info("{} uses {} at {} px", part.backbone.alias, setup.weights.source, setup.preprocessing.size)
    outcomes = [run_seed([job], seed)[0] for seed in job.plans]
    return finish(job, outcomes), outcomes
