"""Gets the features of images: from the cache where it has them, and otherwise from the fastest runtime."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from loguru import logger

from ..._common.cache import optional_write
from ..._common.errors import FscilError, NotFiniteError, listing
from ..._common.files import check_writable, write_text
from ..._common.progress import progress
from ..._common.streams import chunks
from ..._data.lazy_image import LazyImage
from ..networks.network import Network
from .compiling import probe_of_graph
from .feature_store import FeatureStore
from .probe_image import probe_batch, probes_agree
from .runtimes import Runtime
from .ways import Way, checked_way

# Feature vectors by the digests of their images.
Vectors = dict[str, np.ndarray]

# It takes a runtime, some images, and the function that advances the progress bar.
_EncodeChunk = Callable[[Runtime, list[LazyImage], Callable[[int], None]], Vectors]

# The number of images between two writes to the cache, by device. A kill loses at most this many.
_IMAGES_PER_COMMIT = {"cpu": 128, "cuda": 4096}

# A store has the probe image's features under this key, so that it never mixes the features of two networks.
_PROBE = "probe"

_CANNOT_BE_COMPILED = ".failed"


class FeatureEncoder:
    """Encodes images with one network, and each image only once.

    Attributes:
        network: the network.
        images_encoded: the number of images that really went through the network.
        images_from_cache: the number of images that were found in the cache.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.images_encoded = 0
        self.images_from_cache = 0
        self._asked = Way(network, network.hardware)
        self._checked: Way | None = None
        self._is_settled = False

    def for_network(self, network: Network) -> "FeatureEncoder":
        """Return an encoder of the network that follows this one's. It is settled if this one is."""
        other = FeatureEncoder(network)
        other._is_settled = self._is_settled
        return other

    @property
    def way(self) -> Way:
        """How it encodes. The first images decide that for good, before any of them is looked up."""
        return self._checked or self._asked

    @property
    def notes(self) -> list[str]:
        """What results should say about the encoding."""
        return [self.way.fault] if self.way.fault else []

    def _store(self) -> FeatureStore:
        return FeatureStore(self.way.cache_entry("features"))

    def _runtime_for(self, new_images: int) -> Runtime:
        return self.way.runtime_for(0 if self._is_settled else self.images_encoded + new_images)

    def count_cached(self, images: Sequence[LazyImage]) -> int:
        vectors = self._store().read(image.digest for image in images)
        return sum(image.digest in vectors for image in images)

    def encode(self, images: Sequence[LazyImage], *, cache: bool = True) -> Vectors:
        """Return the features of the images that can be read. Damaged images are simply absent from the result."""
        by_digest = {image.digest: image for image in images}
        if not images:
            return {}
        self._checked = self._checked or checked_way(self._asked, by_digest.values(), remember=cache)
        if not cache:
            return self._encode_in_chunks(by_digest, self._runtime_for(len(by_digest)), self._run)
        vectors = self._store().read([*by_digest, _PROBE])
        cached_probe = vectors.pop(_PROBE, None)
        if len(vectors) == len(by_digest):
            self.images_from_cache += len(vectors)
            return vectors

        alias = self.network.branch.alias
        runtime = self._runtime_for(len(by_digest) - len(vectors))
        probe = self._probe(runtime)
        if vectors and not self._is_same_network(probe, cached_probe):
            logger.warning(
                "'{}' gives other features than those in the cache, so all are made again. Does it draw random "
                "numbers from an unseeded generator, or has a library changed?",
                alias,
            )
            vectors = {}
        self.images_from_cache += len(vectors)
        missing = {digest: image for digest, image in by_digest.items() if digest not in vectors}
        logger.info("Encoding {} images with {}", len(missing), alias)
        return vectors | self._encode_in_chunks(missing, runtime, functools.partial(self._run_and_store, probe))

    def settle(self) -> None:
        """Choose the runtime now and for good, so that a long-lived process never stops to compile."""
        self._is_settled = True
        with contextlib.suppress(FscilError, RuntimeError, TypeError):  # The first images show whether the way works.
            self._probe(self._runtime_for(0))

    def compile_for_quick_starts(self) -> None:
        """Put a pretrained network's graph into the cache, so that later processes needn't build the network.

        Importing the library that builds it takes longer than a prediction does.
        """
        entry = self.way.cache_entry("graphs")
        if not (self._is_fp32_on_cpu and self.network.branch.weights.file) or entry.has(_CANNOT_BE_COMPILED):
            return
        try:
            check_writable(entry.path(_CANNOT_BE_COMPILED))
        except FscilError:
            return  # The graph would be lost, and made again in every process.
        if isinstance(self.way.compiled, str):
            logger.info("'{}' {}, so each process will build it.", self.network.branch.alias, self.way.compiled)
            with entry.locked(), optional_write():
                write_text(entry.path(_CANNOT_BE_COMPILED), self.way.compiled)

    def has_graph_that_gives(self, probe: np.ndarray) -> bool:
        """Say whether images will go through a cached graph in fp32 that gives these features of the probe image."""
        entry = self.way.cache_entry("graphs")
        if not (self._is_fp32_on_cpu and entry.has(".onnx")) or isinstance(self.way.compiled, str):
            return False
        found = probe_of_graph(entry)
        return found is not None and probes_agree(found, probe)

    @property
    def _is_fp32_on_cpu(self) -> bool:
        return self.way.hardware.name == "cpu" and self.way.hardware.precision == "fp32"

    def forget_features(self) -> None:
        """Remove the network's features and its compiled graph from the cache."""
        self.way.cache_entry("features").remove()
        self.way.cache_entry("graphs").remove()

    def _encode_in_chunks(self, by_digest: Mapping[str, LazyImage], runtime: Runtime, encode: _EncodeChunk) -> Vectors:
        # The order of the digests says nothing about the classes, so no image's neighbours in a batch do.
        images = [by_digest[digest] for digest in sorted(by_digest)]
        vectors: Vectors = {}
        with progress(f"Encoding with {self.network.branch.alias}", len(images)) as advance, self.network.encoding():
            for chunk in chunks(images, _IMAGES_PER_COMMIT[self.network.hardware.device.type]):
                vectors |= encode(runtime, chunk, advance)
        return vectors

    def _probe(self, runtime: Runtime) -> np.ndarray:
        with self.network.encoding():
            batches = list(runtime.run(probe_batch(self.network.branch.preprocessing)))
        return np.nan_to_num(batches[0].features[0])  # A network may well fail on an image that is so unlike its own.

    def _is_same_network(self, probe: np.ndarray, cached_probe: np.ndarray | None) -> bool:
        return cached_probe is not None and probes_agree(probe, cached_probe, self.way.hardware.precision)

    def _run_and_store(
        self, probe: np.ndarray, runtime: Runtime, images: list[LazyImage], advance: Callable[[int], None]
    ) -> Vectors:
        store = self._store()
        with store.turn_to_encode():
            # Another process may have done some meanwhile.
            stored = store.read([*(image.digest for image in images), _PROBE])
            if not self._is_same_network(probe, stored.pop(_PROBE, None)):
                store.clear()
                stored = {}
            advance(len(stored))
            self.images_from_cache += len(stored)
            new = self._run(runtime, [image for image in images if image.digest not in stored], advance)
            store.write(new | {_PROBE: probe})
        return stored | new

    def _run(self, runtime: Runtime, images: list[LazyImage], advance: Callable[[int], None]) -> Vectors:
        vectors = {}
        for batch in runtime.run(images):
            if not np.isfinite(batch.features).all():
                names = listing(image.name for image in batch.images)
                raise NotFiniteError(f"'{self.network.branch.alias}' gave NaN or infinite features for {names}.")
            for image, vector in zip(batch.images, batch.features, strict=True):
                vectors[image.digest] = vector
            advance(len(batch.images))
        self.images_encoded += len(vectors)
        return vectors
