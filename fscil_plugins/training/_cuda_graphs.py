"""Captures a network as a CUDA graph, where the machine can."""

import functools
from collections.abc import Callable

import torch
from loguru import logger
from torch import Tensor, nn


class CompiledIfPossible:
    """Calls the compiled network, or the network itself once compiling has failed.

    Compiling happens in the first call. It needs Triton, which torch installs only on Linux, and a C compiler.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._may_compile = True

    def __call__(self, images: Tensor) -> Tensor:
        if self._may_compile:
            try:
                return self._compiled(images)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # The compiler raises many types. A fault of the network comes again below.
                self._may_compile = False
                logger.warning("torch.compile failed ({}), so training goes on without it.", type(error).__name__)
        return self._network(images)

    @functools.cached_property
    def _compiled(self) -> Callable[[Tensor], Tensor]:
        return torch.compile(self._network, mode="reduce-overhead", dynamic=False)
