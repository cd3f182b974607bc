"""ONNX graphs of torch modules."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._files import replacing


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser talk at length, also on standard output, of things that users can't act on."""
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
    """An `onnx.ModelProto` that takes batches of any size. `module.forward` takes the inputs as one list."""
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
    """Write atomically. With `int8`, matrix products get weights quantised by channel and dynamic activations."""
    with replacing(path) as scratch:
        if not int8:
            scratch.write_bytes(graph.SerializeToString())
            return
        from onnxruntime.quantization import quantize_dynamic

        del graph.graph.value_info[:]  # The quantiser transposes weights, and then trips over their recorded shapes.
        with _quiet():
            quantize_dynamic(graph, scratch, per_channel=True, op_types_to_quantize=["MatMul"])
