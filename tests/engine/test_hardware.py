import ctypes
import platform
import re

import pytest
import torch

from fscil_plugins import FscilError
from fscil_plugins._engine import cards, hardware
from fscil_plugins._engine.hardware import Hardware, keep_freed_memory
from helpers import REPOSITORY


@pytest.fixture(autouse=True)
def card_unknown():
    """What a test makes fscil believe about the machine's card holds for that test alone."""
    cached = cards.nvidia_driver, cards.obstacle_to_cuda
    for function in cached:
        function.cache_clear()
    yield
    for function in cached:
        function.cache_clear()


@pytest.mark.parametrize(("build", "cause"), [(None, "built without CUDA"), ("13.0", "driver 470.82 is too old")])
def test_a_card_that_torch_cannot_see_is_named_with_the_cause(build, cause, unseen_card, fscil, features, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", build)
    command = ["run", "--plugins", "np", "--dataset", features, "--base", 6, "--ways", 2]
    said = fscil(*command).err
    assert "Tesla T4" in said and cause in said
    assert fscil(*command, "--device", "cuda").refused("Tesla T4", cause, "--device cpu")
    assert "Tesla" not in fscil(*command, "--device", "cpu").err


def test_a_card_that_the_user_hides_draws_no_warning(unseen_card, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not Hardware.choose().idle_card
    with pytest.raises(FscilError, match="CUDA_VISIBLE_DEVICES hides"):
        Hardware.choose("cuda")


def test_every_command_that_computes_names_its_device_once(fscil, folder, tmp_path, no_figures):
    backbone, model = f"{REPOSITORY}/tests/helpers.py:Pixels", tmp_path / "model"
    grid = tmp_path / "grid.toml"
    grid.write_text(f'[run]\nplugins = "{backbone},np"\n[axes]\nseed = [0, 1]')
    data = ["--dataset", folder, "--base", 4, "--ways", 2]
    for command in (
        ["run", "--plugins", f"{backbone},np", *data, "--seeds", "0,1"],
        ["grid", grid, *data, "--out", tmp_path / "grid"],
        ["features", "--plugins", backbone, *data, "--out", tmp_path / "features.safetensors"],
        ["fit", folder, "--plugins", f"{backbone},np", "--model", model],
        ["predict", model, folder / "test/digit 0", "--plugin", backbone],
    ):
        said = fscil(*command, "--device", "cpu").err
        assert len(re.findall(r"Computing on the CPU with \d+ threads?, in fp32", said)) == 1, said


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "fp32"), ((7, 5), "fp16"), ((8, 0), "bf16")])
def test_each_generation_of_cards_gets_its_fastest_precision(capability, precision, monkeypatch):
    monkeypatch.setattr(hardware, "obstacle_to_cuda", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability >= (8, 0))
    assert Hardware.choose() == Hardware(torch.device("cuda"), precision)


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


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def no_kernel(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert Hardware.choose("auto") == Hardware(torch.device("cpu"), "fp32")
    assert "no kernel image" in Hardware.choose("auto").idle_card
    with pytest.raises(FscilError, match=r"no kernel image.*older CUDA"):
        Hardware.choose("cuda")


def test_apples_gpu_encodes_and_the_cpu_does_the_rest(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(FscilError, match="no Apple GPU"):
        Hardware.choose("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    chosen = Hardware.choose("mps")
    assert (chosen.name, chosen.device.type, chosen.precision) == ("mps", "cpu", "fp32")
