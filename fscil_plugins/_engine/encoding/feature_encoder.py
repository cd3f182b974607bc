"""Gets the features of images: from the cache where it has them, and otherwise from the fastest runtime."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from loguru import logger

from ..._common.cache import CacheEntry
from ..._common.digests import digest_of
from ..._common.errors import FscilError, listing
from ..._common.files import write_text
from ..._common.progress import progress
from ..._common.streams import chunks
from ..._data.lazy_image import LazyImage
from ..hardware import Hardware
from ..networks.network import Network
from . import fidelity
from .adapting import network_for
from .compiling import compiled_runtime, probe_of_graph
from .encode_hook import EncodeHook
from .feature_store import FeatureStore
from .probe_image import probe_batch, probes_agree
from .runtimes import EagerRuntime, OnnxRuntime, Runtime

# Feature vectors by the digests of their images.
Vectors = dict[str, np.ndarray]

# It takes a runtime, some images, and the function that advances the progress bar.
_EncodeChunk = Callable[[Runtime, list[LazyImage], Callable[[int], None]], Vectors]

# Compiling repays itself from this many images x pixels x parameters: about 360 images for a ViT-S at 224 pixels.
_WORTH_COMPILING = 4e14

# The number of images between two writes to the cache, by device. A kill loses at most this many.
_IMAGES_PER_COMMIT = {"cpu": 128, "cuda": 4096}

# A store has the probe image's features under this key, so that it never mixes the features of two networks.
_PROBE = "probe"


class FeatureEncoder:
    """Encodes images with one network, and each image only once.

    Attributes:
        network: the network.
        hardware: the network's hardware, or its plain fp32 once a faster way has failed.
        images_encoded: the number of images that really went through the network.
        images_from_cache: the number of images that were found in the cache.
        notes: what results should say about the encoding.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.hardware = network.hardware
        self.images_encoded = 0
        self.images_from_cache = 0
        self.notes: list[str] = []
        self._runtime: Runtime | None = None
        self._may_compile = True
        self._is_checked = False

    def _cache_entry(self, part: str) -> CacheEntry:
        network = self.network
        key = digest_of(network.identity, self.hardware.name, self.hardware.precision)
        return CacheEntry(part, key, network.fresh_token)

    def _store(self) -> FeatureStore:
        return FeatureStore(self._cache_entry("features"))

    def count_cached(self, images: Sequence[LazyImage]) -> int:
        vectors = self._store().read(image.digest for image in images)
        return sum(image.digest in vectors for image in images)

    def encode(self, images: Sequence[LazyImage], *, cache: bool = True) -> Vectors:
        """Return the features of the images that can be read. Damaged images are simply absent from the result."""
        by_digest = {image.digest: image for image in images}
        if not images:
            return {}
        self._check_against_fp32(by_digest.values(), remember=cache)
        if not cache:
            return self._encode_in_chunks(by_digest, self._choose_runtime(len(by_digest)), self._run)
        vectors = self._store().read([*by_digest, _PROBE])
        cached_probe = vectors.pop(_PROBE, None)
        if len(vectors) == len(by_digest):
            self.images_from_cache += len(vectors)
            return vectors

        alias = self.network.branch.alias
        runtime = self._choose_runtime(len(by_digest) - len(vectors))  # This may change the precision.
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
        if self.hardware.encodes_on_mps:  # Nothing is compiled for it, and the first images will show if it works.
            self._may_compile = False
            return
        self._probe(self._choose_runtime(new_images=0))
        self._may_compile = False

    def compile_for_quick_starts(self) -> None:
        """Put a pretrained network's graph into the cache, so that later processes needn't build the network.

        Importing the library that builds it takes longer than a prediction does.
        """
        if not (self._is_fp32_on_cpu and self._may_compile and self.network.branch.weights.file):
            return
        try:
            compiled_runtime(self.network, self._cache_entry("graphs"), int8=False)
        except Exception as error:  # The exporter raises many types.
            alias = self.network.branch.alias
            logger.info("'{}' can't be compiled ({}), so each process will build it.", alias, type(error).__name__)

    def has_graph_that_gives(self, probe: np.ndarray) -> bool:
        """Say whether images will go through a cached graph in fp32 that gives these features of the probe image."""
        entry = self._cache_entry("graphs")
        if not (self._is_fp32_on_cpu and entry.has(".onnx")):
            return False
        if not isinstance(self._choose_runtime(new_images=0), OnnxRuntime):
            return False
        found = probe_of_graph(entry)
        return found is not None and probes_agree(found, probe)

    @property
    def _is_fp32_on_cpu(self) -> bool:
        return self.hardware.name == "cpu" and self.hardware.precision == "fp32"

    def forget_features(self) -> None:
        """Remove the network's features and its compiled graph from the cache."""
        self._cache_entry("features").remove()
        self._cache_entry("graphs").remove()

    def _encode_in_chunks(self, by_digest: Mapping[str, LazyImage], runtime: Runtime, encode: _EncodeChunk) -> Vectors:
        # The order of the digests says nothing about the classes, so no image's neighbours in a batch do.
        images = [by_digest[digest] for digest in sorted(by_digest)]
        vectors: Vectors = {}
        with progress(f"Encoding with {self.network.branch.alias}", len(images)) as advance, self._encoding():
            for chunk in chunks(images, _IMAGES_PER_COMMIT[self.network.hardware.device.type]):
                vectors |= encode(runtime, chunk, advance)
        return vectors

    @contextlib.contextmanager
    def _encoding(self) -> Iterator[None]:
        with self.network.encoding(), self.hardware.true_fp32():
            yield

    def _probe(self, runtime: Runtime) -> np.ndarray:
        with self._encoding():
            batches = list(runtime.run(probe_batch(self.network.branch.preprocessing)))
        return np.nan_to_num(batches[0].features[0])  # A network may well fail on an image that is so unlike its own.

    def _is_same_network(self, probe: np.ndarray, cached_probe: np.ndarray | None) -> bool:
        return cached_probe is not None and probes_agree(probe, cached_probe, self.hardware.precision)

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
                raise FscilError(f"'{self.network.branch.alias}' gave NaN or infinite features for {names}.")
            for image, vector in zip(batch.images, batch.features, strict=True):
                vectors[image.digest] = vector
            advance(len(batch.images))
        self.images_encoded += len(vectors)
        return vectors

    def _check_against_fp32(self, images: Iterable[LazyImage], *, remember: bool) -> None:
        """Try a reduced precision, or Apple's GPU, on a few of the first images, and step back if it is off."""
        if not self._is_checked and self.hardware != self.hardware.plain():
            sample = fidelity.sample_of(images)
            if fault := self._remembered_fault(sample) if remember else self._find_fault(sample):
                self._step_back(fault)
        self._is_checked = True

    def _remembered_fault(self, sample: list[LazyImage]) -> str:
        """A run from the cache decides as the run before it did, without building the network."""
        entry = self._cache_entry("features")
        suffix = f".{digest_of([image.digest for image in sample])}.fault"
        with entry.locked():
            if entry.path(suffix).exists():
                return entry.path(suffix).read_text("utf-8")
        fault = self._find_fault(sample)
        if entry == self._cache_entry("features"):  # Otherwise compiling has failed, and nothing was compared.
            with entry.locked():
                write_text(entry.path(suffix), fault)
        return fault

    def _find_fault(self, sample: list[LazyImage]) -> str:
        """Return what is wrong with the faster way, or nothing."""
        way = "on mps" if self.hardware.encodes_on_mps else f"in {self.hardware.precision}"
        exact = self._eager_runtime(self.hardware.plain())
        try:
            fast = self._choose_runtime(len(sample))
            with self.network.encoding(), self.hardware.plain().true_fp32():
                cosine = fidelity.least_cosine(fast, exact, sample)
        except (FscilError, RuntimeError, TypeError) as error:
            # Apple's GPU lacks some operations, and not all code takes bf16. Any other failure comes in fp32 too.
            with self._encoding():
                list(exact.run(sample))
            return f"fails {way} ({type(error.__cause__ or error).__name__})"
        if cosine < fidelity.LEAST_COSINE:
            return f"gives other features {way} (their least cosine with fp32's is {cosine:.2f})"
        return ""

    def _choose_runtime(self, new_images: int) -> Runtime:
        if self._should_compile(new_images):
            try:
                int8 = self.hardware.precision == "int8"
                self._runtime = compiled_runtime(self.network, self._cache_entry("graphs"), int8=int8)
            except Exception as error:  # The exporter raises many types.
                self._may_compile = False
                self._step_back(f"can't be compiled ({type(error).__name__})")
        if self._runtime is None:
            self._runtime = self._eager_runtime(self.hardware)
        return self._runtime

    def _eager_runtime(self, hardware: Hardware) -> EagerRuntime:
        module = EncodeHook(self.network, network_for(hardware, self.network.module))
        return EagerRuntime(module, self.network.branch.preprocessing, hardware)

    def _should_compile(self, new_images: int) -> bool:
        is_for_onnx = self.hardware.name == "cpu" and self.hardware.precision != "bf16"
        if not (self._may_compile and is_for_onnx) or isinstance(self._runtime, OnnxRuntime):
            return False
        if self.hardware.precision == "int8" or self._cache_entry("graphs").has(".onnx"):
            return True
        parameters = sum(parameter.numel() for parameter in self.network.module.parameters())
        pixels = self.network.branch.preprocessing.size**2
        return (self.images_encoded + new_images) * pixels * parameters >= _WORTH_COMPILING

    def _step_back(self, reason: str) -> None:
        way = "in fp32" if self._may_compile else "eagerly in fp32"
        if self.hardware.encodes_on_mps:
            way += " on the CPU"
        self.hardware = self.hardware.plain()
        self._runtime = None
        note = f"'{self.network.branch.alias}' {reason}, so it ran {way}."
        self.notes.append(note)
        logger.warning("{}", note)
