"""The part of a run that comes before any classifier: the trained networks, and the features of a split."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from .._data.features_file import ExportedFeatures
from .._data.items import images_of, inputs_of
from .._data.lazy_image import DamagedImagesError, damaged_images_error, problems_of
from .._engine.encoding.feature_encoder import FeatureEncoder
from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.later_training import Results, changing_branches, encoded_again, train_session
from .._engine.networks.training_session import ShowEpoch, show_to_nobody
from .cost import now
from .feature_map import feature_map
from .job import Job
from .network_size import size_of_networks


class EncodedSession:
    """The features of one session's items, and what that session's training left, if it had one."""

    def __init__(self, rows: Sequence[int], features: Features, results: Results | None = None) -> None:
        self.results = results or {}
        self._features = features
        self._index_of = {row: index for index, row in enumerate(rows)}

    def features_of(self, rows: Sequence[int]) -> Features:
        """Return the features of some rows of `Data.items`."""
        return self._features.select([self._index_of[row] for row in rows])


class Encoded:
    """One seed's networks and features. Jobs that differ only in what follows the features can share them.

    Attributes:
        engine: the engine that trains and encodes, with the latest session's networks. Its classifiers learn nothing.
        seconds: how long each of the two took.
        images_encoded: the number of images that weren't in the cache.
        notes: what results should say about the encoding.
    """

    def __init__(self, job: Job, seed: int, show_epoch: ShowEpoch = show_to_nobody) -> None:
        data, split = self._data, self._split = job.data, job.splits[seed]
        self.engine = job.engine(seed)
        self.seconds = {"train": 0.0, "encode": 0.0}
        self.images_encoded = 0
        self.notes: list[str] = []
        self._images_from_cache = 0
        with self._timing("encode"):
            self.engine.read_names(split.classes)
        try:
            rows = split.train[0]
            with self._timing("train"):
                self.engine.train(inputs_of(data, rows), split.labels_of(rows), split.base_classes, show_epoch)
        except DamagedImagesError as error:
            # Training saw only the base images. The user should learn of all the damaged ones at once.
            raise damaged_images_error(problems_of(images_of(data, split.rows))) from error
        with self._timing("encode"):
            features = self.engine.encode(inputs_of(data, split.rows))
        self._end_work_of(self.engine.encoders)
        if isinstance(data, ExportedFeatures):
            features = attrs.evolve(features, parts=data.parts)
        self._base_networks = self.engine.networks
        self._sessions = [EncodedSession(split.rows, features)]

    def session(self, number: int, show_epoch: ShowEpoch = show_to_nobody) -> EncodedSession:
        """Return a session's features. Where networks change, the first call for a session trains and encodes."""
        if not changing_branches(self.engine):
            return self._sessions[0]
        while len(self._sessions) <= number:
            self._sessions.append(self._next_session(show_epoch))
        return self._sessions[number]

    def _next_session(self, show_epoch: ShowEpoch) -> EncodedSession:
        split, number = self._split, len(self._sessions)
        shots, labels = split.train[number], split.labels_of(split.train[number])
        rows = shots + [row for row in split.test if split.labels[row] <= max(labels)]
        engine = copy.copy(self.engine)  # After a failure, the next job starts this session from the same networks.
        with self._timing("train"):
            results = train_session(engine, number, images_of(self._data, shots), labels, split.classes, show_epoch)
        with self._timing("encode"):
            features = encoded_again(engine, self._sessions[0].features_of(rows))
        self.engine = engine
        self._end_work_of([engine.encoders[index] for index in results])
        return EncodedSession(rows, features, results)

    @contextlib.contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        started = now(self.engine.hardware.device)
        yield
        self.seconds[stage] += now(self.engine.hardware.device) - started

    def _end_work_of(self, encoders: Sequence[FeatureEncoder]) -> None:
        self.engine.forget_doubtful_work()
        for encoder in encoders:
            self.images_encoded += encoder.images_encoded
            self._images_from_cache += encoder.images_from_cache
            self.notes += encoder.notes

    def new_engine(self, job: Job) -> Engine:
        """Return an engine of a job's own plugins, with the base session's networks."""
        engine = job.engine(self.engine.seed)
        for network, trained in zip(engine.networks, self._base_networks, strict=True):
            network.take_training_of(trained)
        engine.check_exports()
        engine.names = self.engine.names
        engine.read_names(self._split.classes)  # The job that made these features may have had no use for them.
        return engine

    @functools.cached_property
    def size(self) -> dict[str, int | None]:
        """The parameters and operations of the last session's networks."""
        return size_of_networks(self.engine.encoders)

    @functools.cached_property
    def feature_map(self) -> dict[str, Any] | None:
        """Some of the last session's features in two dimensions."""
        first = self._sessions[0]
        return feature_map(
            self._split, lambda rows: self.engine.joined(encoded_again(self.engine, first.features_of(rows)))
        )

    @property
    def cached_stages(self) -> list[str]:
        """The stages whose seconds are too low, since some or all of their work was in the cache."""
        stages = []
        if any(network.trainings_found for network in self.engine.networks):
            stages.append("train")
        if self._images_from_cache:
            stages.append("encode")
        return stages
