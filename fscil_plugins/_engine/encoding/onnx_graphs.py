"""Exports torch modules as ONNX graphs, and writes these to files."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor, nn

from ..._common.files import replacing

# A graph's file can't exceed 2 GiB, so weights of more bytes than this go into a file beside it.
_MOST_BYTES_WITHIN_A_GRAPH = 1536 * 2**20


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter, which prints much that users can't act on, also on standard output."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled)


def _without_cuda() -> contextlib.AbstractContextManager[object]:
    """Hide CUDA from the exporter, which would start it and take memory on a GPU only to save its random state."""
    if torch.cuda.is_initialized():
        return contextlib.nullcontext()
    return mock.patch.object(torch.cuda, "is_available", return_value=False)


def export(
    module: nn.Module,
    examples: Sequence[Tensor],
    inputs: Sequence[str],
    outputs: Sequence[str],
    opset: int | None = None,
) -> "torch.onnx.ONNXProgram":
    """Return a graph that takes batches of any size. `module.forward` must take its inputs as one list."""
    batch = torch.export.Dim("batch")
    with _quiet(), _without_cuda(), torch.no_grad(), torch.device("cpu"):
        program = torch.onnx.export(
            module.eval(),
            (list(examples),),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=([{0: batch} for _ in examples],),
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program


def weights_file_of(graph_file: Path) -> Path:
    """Return where a large graph has its weights."""
    return graph_file.with_name(f"{graph_file.name}.data")


def save(graph: "torch.onnx.ONNXProgram", path: Path) -> None:
    """Write a graph atomically."""
    weights = [value.const_value for value in graph.model.graph.initializers.values()]
    is_large = sum(tensor.nbytes for tensor in weights if tensor is not None) > _MOST_BYTES_WITHIN_A_GRAPH
    with replacing(path) as scratch, _quiet():
        graph.save(scratch, external_data=is_large)
        if weights_file_of(scratch).exists():
            weights_file_of(scratch).replace(weights_file_of(path.resolve()))
