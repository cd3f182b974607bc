"""Gets the features of images: from the cache where it has them, and otherwise from the fastest runtime."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from loguru import logger

from .._common.cache import CacheEntry
from .._common.digests import digest_of, file_digest
from .._common.errors import FscilError, listing
from .._common.files import write_text
from .._common.progress import progress
from .._common.streams import chunks
from .._data.lazy_image import LazyImage
from . import onnx_graphs
from .encode_hook import EncodeHook
from .feature_store import FeatureStore
from .network import Network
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

_LEAST_COSINE_IN_INT8 = 0.9


class _SpoiltByInt8Error(Exception):
    """The quantised graph's features are far from the network's."""


class FeatureEncoder:
    """Encodes images with one network, and each image only once.

    Attributes:
        network: the network.
        precision: the hardware's precision, or fp32 once compiling has failed.
        images_encoded: the number of images that really went through the network.
        images_from_cache: the number of images that were found in the cache.
        notes: what results should say about the encoding.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.precision = network.hardware.precision
        self.images_encoded = 0
        self.images_from_cache = 0
        self.notes: list[str] = []
        self._runtime: Runtime | None = None
        self._may_compile = network.hardware.device.type == "cpu" and self.precision != "bf16"

    def _cache_entry(self, part: str) -> CacheEntry:
        network = self.network
        key = digest_of(network.identity, network.hardware.device.type, self.precision)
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
        self._probe(self._choose_runtime(new_images=0))
        self._may_compile = False

    def forget_features(self) -> None:
        """Remove the network's features and its compiled graph from the cache."""
        self._cache_entry("features").remove()
        self._cache_entry("graphs").remove()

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
        return cached_probe is not None and probes_agree(probe, cached_probe, self.precision)

    def _run_and_store(
        self, probe: np.ndarray, runtime: Runtime, images: list[LazyImage], advance: Callable[[int], None]
    ) -> Vectors:
        store = self._store()
        with store.encoding_lock:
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

    def _choose_runtime(self, new_images: int) -> Runtime:
        if self._should_compile(new_images):
            try:
                self._runtime = self._compile()
            except _SpoiltByInt8Error as error:
                self._give_up_compiling(str(error))
            except Exception as error:  # The exporter raises many types.
                self._give_up_compiling(f"can't be compiled ({type(error).__name__})")
        if self._runtime is None:
            self._runtime = self._eager_runtime()
        return self._runtime

    def _eager_runtime(self) -> EagerRuntime:
        return EagerRuntime(EncodeHook(self.network), self.network.branch.preprocessing, self.network.hardware)

    def _should_compile(self, new_images: int) -> bool:
        if not self._may_compile or isinstance(self._runtime, OnnxRuntime):
            return False
        if self.precision == "int8" or self._cache_entry("graphs").has(".onnx"):
            return True
        parameters = sum(parameter.numel() for parameter in self.network.module.parameters())
        pixels = self.network.branch.preprocessing.size**2
        return (self.images_encoded + new_images) * pixels * parameters >= _WORTH_COMPILING

    def _compile(self) -> OnnxRuntime:
        entry = self._cache_entry("graphs")
        file = entry.path(".onnx")
        preprocessing = self.network.branch.preprocessing
        int8 = self.precision == "int8"
        with entry.locked():
            if entry.path(".spoilt").exists():
                raise _SpoiltByInt8Error(entry.path(".spoilt").read_text())
            if not _has_whole_graph(entry):
                logger.info("Compiling {} for the CPU, once", self.network.branch.alias)
                example = torch.zeros(2, 3, preprocessing.size, preprocessing.size, device="cpu")
                with self.network.encoding():
                    graph = onnx_graphs.export(EncodeHook(self.network), [example], ["images"], ["features"])
                if int8:
                    from .quantising import quantise_products

                    quantise_products(graph.model.graph)
                onnx_graphs.save(graph, file)
                if int8:
                    self._check_int8(OnnxRuntime(file, preprocessing, int8=True))
                write_text(entry.path(".checksum"), _checksum_of_graph(entry))
            return OnnxRuntime(file, preprocessing, int8=int8)

    def _check_int8(self, runtime: OnnxRuntime) -> None:
        """Quantising turns features into noise if a few channels of a token dwarf those that matter."""
        quantised, exact = (torch.tensor(self._probe(one)) for one in (runtime, self._eager_runtime()))
        cosine = float(torch.cosine_similarity(quantised, exact, dim=0))
        if exact.any() and cosine < _LEAST_COSINE_IN_INT8:
            reason = f"gives other features in int8 (their cosine with fp32's is {cosine:.2f})"
            entry = self._cache_entry("graphs")
            write_text(entry.path(".spoilt"), reason)  # Later runs needn't compile to find that out.
            entry.path(".onnx").unlink()
            raise _SpoiltByInt8Error(reason)

    def _give_up_compiling(self, reason: str) -> None:
        self._may_compile = False
        self.precision = "fp32"
        note = f"'{self.network.branch.alias}' {reason}, so it ran eagerly in fp32."
        self.notes.append(note)
        logger.warning("{}", note)


def _checksum_of_graph(entry: CacheEntry) -> str:
    graph = entry.path(".onnx")
    return digest_of([file_digest(file) for file in (graph, onnx_graphs.weights_file_of(graph)) if file.exists()])


def _has_whole_graph(entry: CacheEntry) -> bool:
    stored = entry.path(".checksum")
    return stored.exists() and stored.read_bytes() == _checksum_of_graph(entry).encode()
