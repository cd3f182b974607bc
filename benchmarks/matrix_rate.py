"""Measures how fast all cores multiply matrices, which bounds how fast a transformer can run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

from measuring import median_seconds

# This is the shape of the largest product in a ViT-B, for four images.
ROWS, INPUTS, OUTPUTS = 1024, 768, 3072
PRODUCTS = 40

_IR_VERSION = 10
_OPSET = 18


def operations_per_second(precision: str) -> float:
    """Return the rate of multiplications and additions, in the library that encodes in this precision."""
    work = _products_in_torch() if precision == "bf16" else _products_in_onnx_runtime(int8=precision == "int8")
    return PRODUCTS * 2 * ROWS * INPUTS * OUTPUTS / median_seconds(work, repeats=3)


def _products_in_torch() -> Callable[[], object]:
    rows = torch.randn(ROWS, INPUTS, dtype=torch.bfloat16)
    weights = torch.randn(OUTPUTS, INPUTS, dtype=torch.bfloat16)
    return lambda: [torch.nn.functional.linear(rows, weights) for _ in range(PRODUCTS)]


def _products_in_onnx_runtime(*, int8: bool) -> Callable[[], object]:
    rows = np.ones((ROWS, INPUTS), np.uint8 if int8 else np.float32)
    weights = np.ones((INPUTS, OUTPUTS), np.int8 if int8 else np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger" if int8 else "MatMul", ["rows", "weights"], ["product"])],
        "product",
        [helper.make_tensor_value_info("rows", helper.np_dtype_to_tensor_dtype(rows.dtype), rows.shape)],
        [helper.make_empty_tensor_value_info("product")],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def multiply(_: int) -> None:
        session.run(None, {"rows": rows})

    def work() -> None:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(multiply, range(PRODUCTS)))

    return work
