"""Compiles a frozen network for ONNX Runtime, and keeps the graph in the cache."""

from pathlib import Path

import numpy as np
import torch
from loguru import logger

from ..._common.cache import CacheEntry
from ..._common.digests import digest_of, file_digest
from ..._common.files import replacing, write_text
from ..networks.network import Network
from . import onnx_graphs
from .encode_hook import EncodeHook
from .probe_image import probe_batch
from .runtimes import OnnxRuntime

_PROBE = ".probe.npy"


def compiled_runtime(network: Network, entry: CacheEntry, *, int8: bool) -> OnnxRuntime:
    """Return a runtime for the entry's graph, which is made first if it is absent or damaged."""
    file = entry.path(".onnx")
    preprocessing = network.branch.preprocessing
    with entry.locked():
        if _has_whole_graph(entry):
            return OnnxRuntime(file, preprocessing, int8=int8)
        logger.info("Compiling {} for the CPU, once", network.branch.alias)
        _write_graph(network, file, int8=int8)
        runtime = OnnxRuntime(file, preprocessing, int8=int8)
        batches = list(runtime.run(probe_batch(preprocessing)))
        with replacing(entry.path(_PROBE)) as scratch:
            np.save(scratch, batches[0].features[0])
        write_text(entry.path(".checksum"), _checksum_of_graph(entry))
        return runtime


def probe_of_graph(entry: CacheEntry) -> np.ndarray | None:
    """Return the features that the entry's graph gave for the probe image, or None if the entry was cleared."""
    with entry.locked():
        return np.load(entry.path(_PROBE)) if entry.has(_PROBE) else None


def _write_graph(network: Network, file: Path, *, int8: bool) -> None:
    size = network.branch.preprocessing.size
    example = torch.zeros(2, 3, size, size, device="cpu")
    with network.encoding():
        graph = onnx_graphs.export(EncodeHook(network), [example], ["images"], ["features"])
    if int8:
        from .quantising import quantise_products

        quantise_products(graph.model.graph)
    onnx_graphs.save(graph, file)


def _checksum_of_graph(entry: CacheEntry) -> str:
    graph = entry.path(".onnx")
    files = [graph, onnx_graphs.weights_file_of(graph), entry.path(_PROBE)]
    return digest_of([file_digest(file) if file.exists() else None for file in files])


def _has_whole_graph(entry: CacheEntry) -> bool:
    stored = entry.path(".checksum")
    return stored.exists() and stored.read_bytes() == _checksum_of_graph(entry).encode()
