"""Captures a network as a CUDA graph, where the machine can."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import torch
from loguru import logger
from torch import Tensor, nn

from .._common.randomness import restoring_global_generators

# torch compiles in the first step, records the graph in the second, and replays it from the third on.
_TRIAL_STEPS = 3


class CompiledIfPossible:
    """Calls the compiled network, or the network itself once compiling has failed.

    torch compiles for each shape, and the backward pass only when that first runs. So each new shape gets whole trial
    steps, which leave no trace. Compiling needs Triton, which torch installs only on Linux, and a C compiler.

    Attributes:
        failure: what compiling raised, if it has failed.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._tried_shapes: set[torch.Size] = set()
        self.failure: Exception | None = None

    def __call__(self, images: Tensor) -> Tensor:
        if not self.failure and images.shape not in self._tried_shapes:
            self._tried_shapes.add(images.shape)
            try:
                self._take_trial_steps(images)
            except Exception as error:  # The compiler raises many types. A fault of the network comes again below.
                self.failure = error.with_traceback(None)  # Its frames hold the device's memory.
                logger.warning("torch.compile failed ({}), so training goes on without it.", type(error).__name__)
        return self._network(images) if self.failure else self._compiled(images)

    @functools.cached_property
    def _compiled(self) -> Callable[[Tensor], Tensor]:
        return torch.compile(self._network, mode="reduce-overhead", dynamic=False)

    def _take_trial_steps(self, images: Tensor) -> None:
        with restoring_global_generators(images.device), _restoring_buffers(self._network):
            for _ in range(_TRIAL_STEPS):
                self._take_trial_step(images)

    def _take_trial_step(self, images: Tensor) -> None:
        features = self._compiled(images)
        if features.requires_grad:
            parameters = [one for one in self._network.parameters() if one.requires_grad]
            with torch.autocast(images.device.type, enabled=False):  # That is how the loop runs its backward pass.
                torch.autograd.grad(features.sum(), parameters, allow_unused=True)


@contextlib.contextmanager
def _restoring_buffers(network: nn.Module) -> Iterator[None]:
    """Put batch norm's statistics back after the block."""
    before = [buffer.clone() for buffer in network.buffers()]
    try:
        yield
    finally:
        for buffer, saved in zip(network.buffers(), before, strict=True):
            buffer.data.copy_(saved)
