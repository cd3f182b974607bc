"""Makes fp32 mean fp32, whatever torch's defaults and the user's script say."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_OPERATIONS = (
    _BACKENDS.cuda.matmul,
    _BACKENDS.mkldnn.matmul,
    _BACKENDS.cudnn.conv,
    _BACKENDS.cudnn.rnn,
    _BACKENDS.mkldnn.conv,
)


@contextlib.contextmanager
def true_fp32() -> Iterator[None]:
    """Keep products and convolutions from rounding their fp32 inputs during the block, as CUDA's do by default."""
    before = [operation.fp32_precision for operation in _OPERATIONS]
    _set_precisions(["ieee"] * len(_OPERATIONS))
    try:
        yield
    finally:
        _set_precisions(before)


def _set_precisions(precisions: list[str]) -> None:
    """torch has older switches too. Its compiler and exporter read those, which fails if they contradict the newer."""
    cuda_products, cpu_products, cuda_convolutions, *_ = precisions
    if cuda_products == "tf32":
        torch.set_float32_matmul_precision("medium" if cpu_products == "bf16" else "high")
    else:
        torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = cuda_convolutions == "tf32"
    for operation, precision in zip(_OPERATIONS, precisions, strict=True):
        operation.fp32_precision = precision
