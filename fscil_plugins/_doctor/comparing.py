"""Makes a computation on the device comparable with the same one on the CPU."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from .._common.errors import FscilError
from .._engine.hardware import Hardware
from .._plugins.member import Member

CPU = Hardware(torch.device("cpu"), "fp32")

# A gradient through ReLUs changes by leaps, so rounding alone moves a training's updates by up to a hundredth. At an
# ordinary learning rate, each further step would multiply that.
TOLERANCE_OF_TRAINING = 0.1
GENTLE_RATE = 1e-5


def require_close(what: str, found: Tensor, expected: Tensor, tolerance: float) -> str:
    """Return words on how much two tensors differ, as a share of the expected one's length, or raise if too much."""
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    share = float((found - expected).norm() / expected.norm())
    if not share <= tolerance:  # NaN isn't either.
        raise FscilError(f"The {what} differ by {share:.0e} of their length, and rounding explains {tolerance:.0e}.")
    return f"{what} within {share:.0e}" if share else f"{what} equal"


def watch_updates(trainer: Member[Any]) -> Callable[[], Tensor]:
    """Return a function that gives what a trainer has added to its network's parameters, once it has run.

    A network's features would hardly show a few wrong steps.
    """
    pairs: list[tuple[Tensor, Tensor]] = []

    def before(hook: str, arguments: Mapping[str, Any]) -> None:
        if hook in ("train_base", "train_session"):
            pairs.extend((one, one.detach().clone()) for one in arguments["training"].network.parameters())

    trainer.monitor(before, after=lambda: None)
    return lambda: torch.cat([(trained - first).flatten() for trained, first in pairs])


def after_each_step(function: Callable[[int], None]) -> RemovableHandle:
    """Return a context in which each step of any optimiser calls the function with its number, counted from 1."""
    numbers = itertools.count(1)
    return register_optimizer_step_post_hook(lambda *_: function(next(numbers)))


@contextlib.contextmanager
def plain_kernels() -> Iterator[None]:
    """Turn the CPU's tuned kernels off, so that even a CPU is compared with something other than itself."""
    was_enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


class SameDraws(TorchDispatchMode):
    """Gives every device the same random numbers, as no seed does. The CPU makes each draw, seeded by its number."""

    def __init__(self) -> None:
        super().__init__()
        self._draws = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _is_a_draw(operation):
            return operation(*args, **kwargs)

        self._draws += 1
        torch.default_generator.manual_seed(self._draws)
        on_cpu = {"device": CPU.device, "generator": None}
        cpu_args = tree_map_only(Tensor, lambda tensor: _copy_to(CPU.device, tensor), args)
        drawn = operation(*cpu_args, **{name: on_cpu.get(name, value) for name, value in kwargs.items()})
        if operation._schema.is_mutable:
            return args[0].copy_(drawn)
        device = kwargs.get("device") or (args[0].device if isinstance(args[0], Tensor) else CPU.device)
        return tree_map_only(Tensor, lambda tensor: _copy_to(device, tensor), drawn)


def _is_a_draw(operation: Any) -> bool:
    """Fused attention is tagged as one too, for its dropout, which no check uses."""
    is_tagged = torch.Tag.nondeterministic_seeded in operation.tags
    return is_tagged and all(argument.name != "dropout_p" for argument in operation._schema.arguments)


def _copy_to(device: torch.device, tensor: Tensor) -> Tensor:
    """The copy is contiguous, since a draw fills a tensor in the order of its memory."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor)
