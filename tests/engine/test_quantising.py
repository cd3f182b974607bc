"""Products in int8 survive outliers, and are the same on every CPU."""

import numpy as np
import onnxruntime
import pytest
import torch

import internals
from fscil_plugins import fit
from fscil_plugins._engine.encoding import onnx_graphs
from fscil_plugins._engine.encoding.quantising import quantise_products, quantise_weights
from helpers import PHOTO, THUMBNAIL


class Product(torch.nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs[0])


# The exporter transposes only small matrices in advance, and uses another operation for inputs without tokens.
@pytest.mark.parametrize("shape", [(2, 5, 15), (2, 5, 128), (10, 128)])
def test_one_huge_token_or_an_empty_one_spoils_no_other(shape, tmp_path):
    torch.manual_seed(0)
    layer = Product(shape[-1], 96)
    tokens = torch.randn(shape)
    tokens.view(10, -1)[0] *= 1000
    tokens.view(10, -1)[1] = 0
    graph = onnx_graphs.export(layer, [tokens], ["tokens"], ["result"])
    quantise_products(graph.model.graph)
    onnx_graphs.save(graph, tmp_path / "graph.onnx")

    (found,) = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, {"tokens": tokens.numpy()})
    expected = layer([tokens]).detach().numpy()
    errors = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert 1e-4 < errors.max() < 0.03


def test_no_pair_of_products_overflows_16_bits():
    weights = np.random.default_rng(0).normal(size=(64, 500)).astype(np.float32)
    weights[:, 0] = 0
    integers, scales = quantise_weights(weights)
    pairs = integers.astype(int).reshape(32, 2, 500)
    assert 255 * pairs.clip(min=0).sum(1).max() <= 32767
    assert 255 * pairs.clip(max=0).sum(1).min() >= -32768
    assert np.abs(integers * scales - weights).max() < 0.03


@pytest.mark.network
@pytest.mark.slow
def test_dinov2_base_keeps_its_features(cache, log):
    photos = {"a": [PHOTO], "b": [THUMBNAIL]}
    models = [fit(photos, "dinov2-b,np", precision=precision, device="cpu") for precision in ("fp32", "int8")]
    cosines = torch.cosine_similarity(*(internals.raw_features(model, [PHOTO, THUMBNAIL]) for model in models))
    assert 0.97 < cosines.min() < 0.99999
