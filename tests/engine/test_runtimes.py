"""Every way of running a network gives the same features."""

import sqlite3

import numpy as np
import pytest
import torch

from fscil_plugins import run
from fscil_plugins._engine.encoding import onnx_graphs, runtimes, ways
from fscil_plugins._engine.encoding.encode_hook import EncodeHook
from helpers import Pixels, runs_of

IMAGES = 4 * 12 + 2 * 5 + 6 * 6


def encoded(plugins, folder, options=None, **settings):
    return run(plugins, dataset=folder, base=4, ways=2, options=options, **settings)["environment"]["encoded_images"]


def stored(cache):
    """Each store's features, in the order of their images' digests."""
    stores = []
    for file in sorted(cache.glob("features/*.sqlite")):
        rows = sqlite3.connect(file).execute("SELECT vector FROM features ORDER BY image")
        stores.append(np.stack([np.frombuffer(vector, "f4") for (vector,) in rows]))
    return stores


@pytest.mark.network
@pytest.mark.slow
def test_a_large_job_compiles_once_to_the_same_features(folder, cache, monkeypatch):
    small = {"resnet18.size": 32}
    encoded("resnet18,np", folder, small)
    assert not list(cache.glob("graphs/*.onnx"))
    (eager,) = stored(cache)
    next(cache.glob("features/*.sqlite")).unlink()
    monkeypatch.setattr(ways, "_WORTH_COMPILING", 1)
    encoded("resnet18,np", folder, small)
    assert len(list(cache.glob("graphs/*.onnx"))) == 1
    np.testing.assert_allclose(stored(cache)[0], eager, atol=1e-4)
    next(cache.glob("features/*.sqlite")).unlink()
    monkeypatch.setattr(onnx_graphs, "export", None)
    assert run("resnet18,np", dataset=folder, base=4, ways=2, options=small)["notes"] == []


@pytest.mark.network
@pytest.mark.slow
def test_int8_stays_close_to_fp32(folder, cache):
    for precision in ("fp32", "int8"):
        encoded("dino,np", folder, {"dino.size": 56}, precision=precision)
    likeness = torch.cosine_similarity(*map(torch.tensor, stored(cache)))
    assert 0.95 < likeness.mean() < 0.99999


def test_a_network_that_cannot_be_exported_runs_eagerly_with_a_note(folder, cache):
    class Branching(Pixels):
        def encode(self, network, images):
            return network(images) if images.sum() != 0 else -network(images)

    result = run([Branching, "np"], dataset=folder, base=4, ways=2, precision="int8")
    assert "ran in fp32" in result["notes"][0]
    assert runs_of(result) == runs_of(run([Pixels, "np"], dataset=folder, base=4, ways=2))


def test_a_network_that_int8_spoils_runs_in_fp32_with_a_note(folder, cache, monkeypatch):
    class HasAnOutlier(Pixels):
        """One huge activation, which the layer ignores, leaves int8 no steps for the others."""

        def build(self, weights, size):
            layer = torch.nn.Linear(193, 192, bias=False)
            layer.weight.data = torch.eye(192, 193)
            return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.ConstantPad1d((0, 1), 1e4), layer)

    for _ in range(2):
        result = run([HasAnOutlier, "np"], dataset=folder, base=4, ways=2, precision="int8")
        assert "gives other features in int8" in result["notes"][0]
        assert runs_of(result) == runs_of(run([Pixels, "np"], dataset=folder, base=4, ways=2))
        monkeypatch.setattr(ways, "compiled_runtime", None)  # The second run remembers.


def test_the_batch_shrinks_after_running_out_of_memory(folder, cache, monkeypatch):
    forward, sizes = EncodeHook.forward, []

    def cramped(module, images):
        sizes.append(len(images[0]))
        if sizes[-1] > 10:
            raise torch.OutOfMemoryError
        return forward(module, images)

    monkeypatch.setattr(EncodeHook, "forward", cramped)
    monkeypatch.setitem(runtimes._EAGER_BATCH_PIXELS, "cpu", 32 * 64)
    assert encoded([Pixels, "np"], folder, device="cpu") == IMAGES
    assert sizes[1:4] == [32, 16, 8]  # The probe image comes first.


class Linear(Pixels):
    def build(self, weights, size):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 192, bias=False))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_large_graph_has_its_weights_beside_it_and_damage_to_them_is_noticed(precision, folder, cache, monkeypatch):
    monkeypatch.setattr(ways, "_WORTH_COMPILING", 1)
    monkeypatch.setattr(onnx_graphs, "_MOST_BYTES_WITHIN_A_GRAPH", 1000)
    first = run([Linear, "np"], dataset=folder, base=4, ways=2, precision=precision)
    assert first["notes"] == []

    (weights,) = cache.glob("graphs/*.onnx.data")
    weights.write_bytes(bytes(weights.stat().st_size))
    next(cache.glob("features/*.sqlite")).unlink()
    assert runs_of(run([Linear, "np"], dataset=folder, base=4, ways=2, precision=precision)) == runs_of(first)


def test_exporting_does_not_start_cuda(monkeypatch):
    class Doubles(torch.nn.Module):
        def forward(self, inputs):
            seen.append(torch.cuda.is_available())
            return 2 * inputs[0]

    seen = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    onnx_graphs.export(Doubles(), [torch.ones(2, 3)], ["x"], ["y"])
    assert seen and not any(seen)
