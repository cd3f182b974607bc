"""Compiles a frozen network for ONNX Runtime, and keeps the graph in the cache."""

import torch
from loguru import logger

from .._common.cache import CacheEntry
from .._common.digests import digest_of, file_digest
from .._common.files import write_text
from . import onnx_graphs
from .encode_hook import EncodeHook
from .network import Network
from .runtimes import OnnxRuntime


def compiled_runtime(network: Network, entry: CacheEntry, *, int8: bool) -> OnnxRuntime:
    """Return a runtime for the entry's graph, which is made first if it is absent or damaged."""
    file = entry.path(".onnx")
    preprocessing = network.branch.preprocessing
    with entry.locked():
        if not _has_whole_graph(entry):
            logger.info("Compiling {} for the CPU, once", network.branch.alias)
            example = torch.zeros(2, 3, preprocessing.size, preprocessing.size, device="cpu")
            with network.encoding():
                graph = onnx_graphs.export(EncodeHook(network), [example], ["images"], ["features"])
            if int8:
                from .quantising import quantise_products

                quantise_products(graph.model.graph)
            onnx_graphs.save(graph, file)
            write_text(entry.path(".checksum"), _checksum_of_graph(entry))
        return OnnxRuntime(file, preprocessing, int8=int8)


def _checksum_of_graph(entry: CacheEntry) -> str:
    graph = entry.path(".onnx")
    return digest_of([file_digest(file) for file in (graph, onnx_graphs.weights_file_of(graph)) if file.exists()])


def _has_whole_graph(entry: CacheEntry) -> bool:
    stored = entry.path(".checksum")
    return stored.exists() and stored.read_bytes() == _checksum_of_graph(entry).encode()
