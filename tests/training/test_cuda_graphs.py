"""Compiling can fail at any of its moments, and the training goes on as if it had never been tried."""

import copy

import pytest
import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo.backends.common import aot_autograd

from fscil_plugins._engine.true_fp32 import true_fp32
from fscil_plugins.training._cuda_graphs import CompiledIfPossible


def assert_trains_as_eager_does(network, sizes):
    twin = copy.deepcopy(network)
    for module, call in ((twin, twin), (network, CompiledIfPossible(network))):
        torch.manual_seed(0)
        for size in sizes:
            call(torch.randn(size, 3, 4, 4)).pow(3).sum().backward()
        module.register_buffer("next_draw", torch.rand(1))
    torch.testing.assert_close(network.state_dict(), twin.state_dict())
    torch.testing.assert_close(network[0].weight.grad, twin[0].weight.grad, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("failing", "after"), [("forward", 0), ("backward", 0), ("backward", 1), ("neither", 0)])
def test_trial_steps_meet_every_failure_and_leave_no_trace(failing, after, monkeypatch, log):
    compiled = []

    def compiler_of(direction):
        def compile_graph(graph, examples):
            if direction == failing and compiled.count(direction) >= after:
                raise RuntimeError("Cannot find a working triton installation.")
            compiled.append(direction)
            return make_boxed_func(graph)

        return compile_graph

    torch.compiler.reset()
    backend = aot_autograd(fw_compiler=compiler_of("forward"), bw_compiler=compiler_of("backward"))
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda network, **_: real(network, backend=backend, dynamic=False))
    assert_trains_as_eager_does(nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout()), [5, 5, 4, 5])
    assert len([line for line in log if "goes on without it" in line]) == (failing != "neither")


@pytest.mark.slow
def test_the_real_compiler_works_in_true_fp32(log):
    with true_fp32():
        assert_trains_as_eager_does(nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2)), [5, 5])
    assert not log
