"""The heads' scores on the features of real benchmarks. These tests need FSCIL_TEST_DATA."""

import json

import pytest

from fscil_plugins import run

PROTOCOLS = {
    "cub-dinov2": "cub200",
    "cub-resnet18": "cub200",
    "flowers-dinov2": "flowers102",
    "flowers-resnet18": "flowers102",
}


def run_benchmark(data, name, plugins, **settings):
    file = data / f"features/{name}.safetensors"
    result = run(plugins, dataset=file, protocol=PROTOCOLS[name], device="cpu", **settings)
    return result["runs"][0]


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("head", ["proto", "np", "ncm", "teen"])
def test_closed_forms_match_the_reference_scores(data, name, head):
    references = json.loads((data / "features/reference.json").read_text())
    expected = references[f"{name}.safetensors"][head]

    found = run_benchmark(data, name, head)
    assert {metric: found["final"][metric] for metric in expected["final"]} == pytest.approx(expected["final"], abs=0.1)
    assert found["session_accuracy"] == pytest.approx(expected["session_accuracy"], abs=0.1)
    assert [session["accuracy"] for session in found["sessions"]] == pytest.approx(expected["accuracy"], abs=0.1)


@pytest.mark.slow
def test_ln_favours_base_classes_and_ncm_novel_ones_and_together_they_beat_both(data):
    ln = run_benchmark(data, "cub-dinov2", "ln")["final"]
    ncm = run_benchmark(data, "cub-dinov2", "ncm")["final"]
    together = run_benchmark(data, "cub-dinov2", "ln,ncm")["final"]
    assert ln["base"] > ncm["base"]
    assert ncm["novel"] > ln["novel"]
    assert together["harmonic"] > max(ln["harmonic"], ncm["harmonic"])


@pytest.mark.parametrize(
    ("name", "last", "harmonic"), [("cub-dinov2", 79.5, 79), ("cub-resnet18", 49, 46), ("flowers-resnet18", 82.5, 80.5)]
)
@pytest.mark.slow
def test_whitened_reaches_its_documented_scores(data, name, last, harmonic):
    final = run_benchmark(data, name, "whitened")["final"]
    assert final["last"] >= last
    assert final["harmonic"] >= harmonic


def test_whitened_leaves_the_base_classes_their_images_at_one_shot(data):
    final = run_benchmark(data, "flowers-resnet18", "whitened", shots=1)["final"]
    # With the balance that it chooses for five shots, this would be 73.
    assert final["base"] > 85


@pytest.mark.parametrize("name", ["flowers-resnet18", "flowers-dinov2"])
@pytest.mark.slow
def test_sgd_at_its_defaults_keeps_base_and_novel_classes(data, name):
    final = run_benchmark(data, name, "sgd")["final"]
    assert min(final["base"], final["novel"]) > 20
