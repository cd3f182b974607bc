"""A faster way of encoding is checked against fp32 on the job's own images."""

import pytest
import torch
from PIL import Image

from fscil_plugins import fit, run
from fscil_plugins._engine.networks.network import Network
from helpers import Pixels, digit_images, runs_of
from internals import raw_features


class LostInBf16(Pixels):
    """It adds a large number and takes it off again, but only to dark images, which the probe image isn't."""

    def build(self, weights, size):
        layer = torch.nn.Linear(192, 192)
        layer.weight.data = torch.eye(192)
        layer.bias.data.fill_(3000)
        return torch.nn.Sequential(torch.nn.Flatten(), layer)

    def encode(self, network, images):
        has_black = images.flatten(1).eq(images.min()).sum(1, keepdim=True) > 10
        return torch.where(has_black, network(images).float() - 3000, images.flatten(1))


def short_run(backbone, folder, **settings):
    return run([backbone, "np"], dataset=folder, base=4, ways=2, **settings)


def test_bf16_steps_back_where_it_is_off_and_a_run_from_the_cache_does_so_too(folder, cache, monkeypatch):
    exact = short_run(LostInBf16, folder, precision="fp32")
    for _ in range(2):
        result = short_run(LostInBf16, folder, precision="bf16")
        assert "gives other features in bf16" in result["notes"][0]
        assert runs_of(result) == runs_of(exact)
        monkeypatch.setattr(Network, "build", None)


def test_a_saved_model_checks_itself_too(folder, cache, log):
    model = fit(folder, [LostInBf16, "np"], precision="bf16")
    exact = fit(folder, [LostInBf16, "np"], precision="fp32")
    assert torch.equal(model.encode(folder / "test/digit 0"), exact.encode(folder / "test/digit 0"))
    assert [line for line in log if "so it ran in fp32" in line]


def test_bf16_that_is_faithful_is_kept(folder, cache):
    assert short_run(Pixels, folder, precision="bf16")["notes"] == []


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="Apple's GPU works here")
def test_what_fails_on_apples_gpu_runs_on_the_cpu(folder, cache, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    result = short_run(LostInBf16, folder, device="mps")
    assert "fails on mps" in result["notes"][0]
    assert runs_of(result) == runs_of(short_run(LostInBf16, folder, device="cpu"))


class Amplifies(Pixels):
    """Its features overflow fp16 where an image has a white corner, as few have."""

    def build(self, weights, size):
        layer = torch.nn.Linear(192, 192, bias=False)
        layer.weight.data = torch.eye(192)
        return torch.nn.Sequential(torch.nn.Flatten(), layer)

    def encode(self, network, images):
        return network(images * torch.where(images[:, :1, :1, :1] > 2, 1e5, 1))


def test_fp16_encodes_and_an_image_that_overflows_it_gets_fp32(folder, cache, log):
    half, exact = (fit(folder, [Amplifies, "np"], precision=precision) for precision in ("fp16", "fp32"))
    images = [*digit_images(0, 0, 2), Image.new("RGB", (8, 8), "white")]
    found, expected = (raw_features(model, images) for model in (half, exact))
    assert torch.equal(found[:2], expected[:2].half().float())
    assert torch.equal(found[2], expected[2])
    assert not [line for line in log if "ran in fp32" in line]
