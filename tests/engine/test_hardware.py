import ctypes
import platform

import pytest
import torch

from fscil_plugins._engine.hardware import Hardware, keep_freed_memory


@pytest.mark.parametrize(("precision", "allowed"), [("fp32", False), ("bf16", True)])
def test_fp32_on_cuda_turns_tf32_off_for_a_while(precision, allowed):
    with Hardware(torch.device("cuda"), precision).true_fp32():
        assert torch.backends.cudnn.allow_tf32 == allowed
    assert torch.backends.cudnn.allow_tf32


def test_an_old_glibc_gets_the_largest_threshold_that_it_takes(monkeypatch):
    accepted = {}

    class OldGlibc:
        def mallopt(self, parameter, value):
            if parameter == -3 and value > 32 * 2**20:
                return 0
            accepted[parameter] = value
            return 1

    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.28"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: OldGlibc())
    keep_freed_memory()
    assert accepted[-3] == 32 * 2**20
