import ctypes
import platform

import pytest
import torch

from fscil_plugins import FscilError
from fscil_plugins._engine import hardware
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


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch, log):
    def no_kernel(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(hardware, "_fault_of_cuda", hardware._fault_of_cuda.__wrapped__)
    assert Hardware.choose("auto") == Hardware(torch.device("cpu"), "fp32")
    assert "no kernel image" in log[-1]
    with pytest.raises(FscilError, match=r"no kernel image.*older CUDA"):
        Hardware.choose("cuda")


def test_apples_gpu_encodes_and_the_cpu_does_the_rest(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(FscilError, match="no Apple GPU"):
        Hardware.choose("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    chosen = Hardware.choose("mps")
    assert (chosen.name, chosen.device.type, chosen.precision) == ("mps", "cpu", "fp32")
