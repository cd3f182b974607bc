"""Parameters and FLOPs, against the figures that the networks' makers give."""

import pytest

from fscil_plugins import run
from helpers import write_digits


@pytest.fixture
def cost_of(tmp_path):
    write_digits(tmp_path / "few", {"a": 0, "b": 1, "c": 2}, 0, 3)

    def measure(plugins, **options):
        result = run(plugins, dataset=tmp_path / "few", base=2, ways=1, shots=1, options=options)
        return [result["runs"][0]["cost"][name] for name in ("parameters", "trained_parameters", "flops")]

    return measure


@pytest.mark.network
def test_resnet18_has_torchvisions_size_also_from_the_cache(cost_of, cache):
    expected = [11_689_512 - 513_000, 0, pytest.approx(2 * 1.814e9, rel=1e-3)]  # Without its last layer.
    assert cost_of("resnet18,np") == cost_of("resnet18,np") == expected


@pytest.mark.network
@pytest.mark.slow
def test_attention_and_views_count(cost_of):
    *_, flops = cost_of("dino,np")
    tokens, width, blocks = 257, 384, 12
    in_blocks = blocks * (12 * tokens * width**2 + 2 * tokens**2 * width)
    assert flops == 2 * (in_blocks + 256 * 3 * 14**2 * width)
    assert cost_of("dino,flip,np")[2] == 2 * flops


def test_a_trained_network_counts_as_trained_also_from_the_cache(cost_of, cache):
    parameters, trained, _ = first = cost_of("resnet20,ce,np", **{"ce.epochs": 1})
    assert 260_000 < trained == parameters < 280_000
    assert cost_of("resnet20,ce,np", **{"ce.epochs": 1}) == first
