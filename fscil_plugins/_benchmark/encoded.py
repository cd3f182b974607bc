"""The part of a run that comes before any classifier: the trained networks, and the features of a split."""

from collections.abc import Sequence

import attrs

from .._data.features_file import ExportedFeatures
from .._data.items import images_of, inputs_of
from .._data.lazy_image import DamagedImagesError, damaged_images_error, problems_of
from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.networks.base_session import ShowEpoch, show_to_nobody
from .cost import now
from .feature_map import feature_map
from .job import Job
from .network_size import size_of_networks


class Encoded:
    """One seed's networks and features. Jobs that differ only in what follows the features can share them.

    Attributes:
        engine: the engine that trained and encoded. Its classifiers learn nothing.
        seconds: how long each of the two took.
        size: the networks' parameters and operations.
        feature_map: some of the features in two dimensions.
    """

    def __init__(self, job: Job, seed: int, show_epoch: ShowEpoch = show_to_nobody) -> None:
        data, split, device = job.data, job.splits[seed], job.hardware.device
        self.engine = job.engine(seed)
        started = now(device)
        try:
            rows = split.train[0]
            self.engine.train(inputs_of(data, rows), split.labels_of(rows), split.base_classes, show_epoch)
        except DamagedImagesError as error:
            # Training saw only the base images. The user should learn of all the damaged ones at once.
            raise damaged_images_error(problems_of(images_of(data, split.rows))) from error
        trained = now(device)
        features = self.engine.encode(inputs_of(data, split.rows))
        self.seconds = {"train": trained - started, "encode": now(device) - trained}
        self.size = size_of_networks(self.engine.encoders)
        self.engine.forget_doubtful_work()
        self._features = attrs.evolve(features, parts=data.parts) if isinstance(data, ExportedFeatures) else features
        self._index_of = {row: index for index, row in enumerate(split.rows)}
        self.feature_map = feature_map(split, lambda rows: self.engine.joined(self.features_of(rows)))

    def features_of(self, rows: Sequence[int]) -> Features:
        """Return the features of some rows of `Data.items`."""
        return self._features.select([self._index_of[row] for row in rows])

    def new_engine(self, job: Job) -> Engine:
        """Return an engine of a job's own plugins, with these networks."""
        engine = job.engine(self.engine.seed)
        for network, trained in zip(engine.networks, self.engine.networks, strict=True):
            network.take_training_of(trained)
        engine.check_exports()
        return engine

    @property
    def cached_stages(self) -> list[str]:
        """The stages whose seconds are too low, since some or all of their work was in the cache."""
        stages = []
        if any(network.branch.trainer and not network.trained_here for network in self.engine.networks):
            stages.append("train")
        if any(encoder.images_from_cache for encoder in self.engine.encoders):
            stages.append("encode")
        return stages
