"""Spells some of torch's operations in ways that OpenCV 4 can read from an ONNX graph.

That reader takes less than the format allows. Above all, it can't compute a shape from the size of the batch.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_REDUCTIONS = (Tensor.sum, Tensor.mean, Tensor.amax, Tensor.logsumexp)


class PlainOperations(TorchFunctionMode):
    """A context in which a module runs on `batch`, and each operation that has a plain spelling gets that one.

    A spelling returns None for arguments that it isn't meant for.
    """

    def __init__(self, batch: Tensor) -> None:
        super().__init__()
        self._spellings: dict[Any, Callable[..., object]] = {
            F.adaptive_avg_pool2d: _global_average,
            F.gelu: _gelu,
            F.normalize: _normalize,
            F.scaled_dot_product_attention: _attention,
            torch.full_like: _full_like,
            Tensor.expand: functools.partial(_token_for_each_image, batch),
            Tensor.expand_as: _expand_as,
            Tensor.scatter_reduce: _scatter_reduce,
            Tensor.unbind: _queries_keys_and_values,
            **{reduction: functools.partial(_reduce, reduction) for reduction in _REDUCTIONS},
        }

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        plain = self._spellings[function](*args, **kwargs) if function in self._spellings else None
        return function(*args, **kwargs) if plain is None else plain


def _global_average(input: Tensor, output_size: object) -> Tensor | None:
    return input.mean((-2, -1), keepdim=True) if output_size in (1, (1, 1)) else None


def _gelu(input: Tensor, approximate: str = "none") -> Tensor | None:
    """OpenCV crashes on the order in which torch's exporter multiplies these factors."""
    return input * (torch.erf(input / math.sqrt(2)) + 1) * 0.5 if approximate == "none" else None


def _normalize(input: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def _attention(query: Tensor, key: Tensor, value: Tensor, *more: Any, **named: Any) -> Tensor | None:
    has_options = any(isinstance(argument, Tensor) or argument for argument in (*more, *named.values()))
    return None if has_options else (query * query.shape[-1] ** -0.5 @ key.transpose(-2, -1)).softmax(-1) @ value


def _queries_keys_and_values(tensor: Tensor, dim: int = 0) -> tuple[Tensor, ...] | None:
    """Attention splits a tensor `[3, N, heads, tokens, width]`."""
    return tuple(part.flatten(0, 1) for part in tensor.split(1)) if tensor.ndim == 5 and dim == 0 else None


def _full_like(input: Tensor, fill_value: float, **named: Any) -> Tensor | None:
    return None if named else input.clamp(fill_value, fill_value)


def _token_for_each_image(images: Tensor, token: Tensor, *sizes: Any, **named: Any) -> Tensor | None:
    """A transformer repeats its class token `[1, 1, D]`. Adding a zero for each image does the same."""
    is_a_token = images.ndim == 4 and token.ndim == 3 and sizes[1:] == (-1, -1)
    # Comparing two symbolic sizes would make the exporter fix them, so their names are compared.
    if not is_a_token or str(sizes[0]) != str(images.shape[0]):
        return None
    return token + images[:, :1, :1, :1].clamp(0, 0).flatten(2)


def _expand_as(tensor: Tensor, other: Tensor) -> Tensor | None:
    """A row of class numbers is repeated for each image, by adding it to zeros."""
    is_a_row = tensor.ndim == 1 and tensor.dtype == torch.long and other.ndim == 2 and other.is_floating_point()
    return (other.clamp(0, 0) + tensor[None].to(other.dtype)).long() if is_a_row else None


def _scatter_reduce(target: Tensor, dim: int, index: Tensor, src: Tensor, *more: Any, **named: Any) -> Tensor:
    """OpenCV wants a target that is no narrower than the source."""
    widened = torch.cat([target, src], dim).scatter_reduce(dim, index, src, *more, **named)
    return widened.narrow(dim, 0, target.shape[dim])


def _reduce(reduction: Callable[..., Tensor], tensor: Tensor, *dims: Any, **named: Any) -> Tensor | None:
    """OpenCV doesn't drop the middle dimension of three when it reduces along it."""
    is_along_the_middle = tensor.ndim == 3 and dims == (1,) and not named
    return reduction(tensor, 1, keepdim=True).flatten(1) if is_along_the_middle else None
