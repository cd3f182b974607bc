"""Exports torch modules as ONNX graphs, and writes these to files."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._common.files import replacing


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter and the quantiser, which print much that users can't act on, also on standard output."""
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


def export(module: nn.Module, examples: Sequence[Tensor], inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    """Return an `onnx.ModelProto` that takes batches of any size. `module.forward` must take its inputs as one list."""
    batch = torch.export.Dim("batch")
    with _quiet(), torch.no_grad(), torch.device("cpu"):
        program = torch.onnx.export(
            module.eval(),
            (list(examples),),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=([{0: batch} for _ in examples],),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def save(graph: Any, path: Path, *, int8: bool = False) -> None:
    """Write a graph atomically. `int8` quantises its matrix products: weights by channel, and activations per call."""
    with replacing(path) as scratch:
        if not int8:
            scratch.write_bytes(graph.SerializeToString())
            return
        from onnxruntime.quantization import quantize_dynamic

        del graph.graph.value_info[:]  # The quantiser transposes weights, and then trips over their recorded shapes.
        with _quiet():
            quantize_dynamic(graph, scratch, per_channel=True, op_types_to_quantize=["MatMul"])
