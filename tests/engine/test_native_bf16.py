"""On a CPU with native bf16, `auto` takes it for new work. A CPU without it computes the same, only slowly."""

import pytest
import timm
import torch
from torch import nn

from fscil_plugins import FscilError, fit, load, run
from fscil_plugins._engine import hardware
from fscil_plugins._engine.encoding import adapting
from fscil_plugins._engine.hardware import Hardware
from helpers import Pixels, probabilities, runs_of

BF16 = Hardware(torch.device("cpu"), "bf16")


class Projected(Pixels):
    def build(self, weights, size):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, 192))


def short_run(backbone, folder, **settings):
    return run([backbone, "np"], dataset=folder, base=4, ways=2, device="cpu", **settings)


@pytest.mark.parametrize(
    ("has_instructions", "onednn_agrees", "expected"),
    [(True, True, "bf16"), (False, True, "fp32"), (True, False, "fp32")],
)
def test_auto_takes_bf16_only_where_it_is_native(has_instructions, onednn_agrees, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions})
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: onednn_agrees)
    assert Hardware.choose("cpu").precision == expected


def test_a_run_takes_it_and_says_so(native_bf16, folder, cache):
    result = short_run(Projected, folder)
    assert result["config"]["precision"] == "bf16"
    assert result["notes"] == []


@pytest.mark.parametrize(
    ("plugins", "options"),
    [
        ("resnet20,f2m", {"resnet20.size": 8, "f2m.epochs": 1, "f2m.per_class": 2, "f2m.batch_size": 8}),
        ("resnet20,bidist", {"resnet20.size": 8, "bidist.epochs": 1, "bidist.session_steps": 2}),
        pytest.param("dino,asp", {"dino.size": 28, "asp.epochs": 1}, marks=[pytest.mark.network, pytest.mark.slow]),
        pytest.param(
            "dino,adapter,np", {"dino.size": 28, "adapter.epochs": 1}, marks=[pytest.mark.network, pytest.mark.slow]
        ),
    ],
)
def test_methods_that_change_or_run_the_network_stay_in_bf16(plugins, options, native_bf16, folder, cache, log):
    result = run(plugins, dataset=folder, base=4, ways=2, base_shots=2, options=options, device="cpu")
    assert result["config"]["precision"] == "bf16"
    assert not [line for line in log if "ran in fp32" in line]


def test_a_model_gives_the_same_answers_on_every_cpu(native_bf16, folder, cache, tmp_path, monkeypatch):
    queries = folder / "test"
    fitted = fit(folder, [Projected, "np"], device="cpu")
    fitted.save(tmp_path / "model")
    here = load(tmp_path / "model", plugins=[Projected], device="cpu")
    monkeypatch.setattr(hardware, "cpu_has_native_bf16", lambda: False)
    elsewhere = load(tmp_path / "model", plugins=[Projected], device="cpu")
    assert fitted.predict(queries) == here.predict(queries) == elsewhere.predict(queries)

    fitted_in_fp32 = fit(folder, [Projected, "np"], device="cpu")
    assert fitted.predict(queries) != fitted_in_fp32.predict(queries)
    torch.testing.assert_close(
        probabilities(fitted, queries), probabilities(fitted_in_fp32, queries), atol=0.05, rtol=0
    )


def test_a_backbone_that_cannot_take_bf16_runs_in_fp32(native_bf16, folder, cache):
    class ThroughNumpy(Projected):
        def encode(self, network, images):
            return torch.from_numpy(network(images).numpy())

    result = short_run(ThroughNumpy, folder)
    assert "fails in bf16 (TypeError), so it ran in fp32" in result["notes"][0]
    assert runs_of(result) == runs_of(short_run(ThroughNumpy, folder, precision="fp32"))


def test_a_backbone_that_fails_in_any_precision_is_not_blamed_on_bf16(native_bf16, folder, cache, log):
    class Broken(Pixels):
        def encode(self, network, images):
            raise ValueError("a slip")

    with pytest.raises(FscilError, match="a slip"):
        short_run(Broken, folder)
    assert not [line for line in log if "bf16" in line and not line.startswith("Computing on")]


@pytest.mark.parametrize("has_amx", [False, True])
def test_a_transformer_is_adapted_in_a_copy_that_gives_its_features(has_amx, monkeypatch):
    monkeypatch.setattr(adapting, "cpu_has_amx", lambda: has_amx)
    network = timm.create_model("test_vit", num_classes=0, img_size=32).eval()
    adapted = adapting.network_for(BF16, network)
    assert adapted.blocks[0].attn.qkv.weight.dtype == torch.bfloat16
    assert adapted.blocks[0].attn.fused_attn == has_amx
    assert network.blocks[0].attn.qkv.weight.dtype == torch.float32
    assert network.blocks[0].attn.fused_attn

    images = torch.randn(2, 3, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        found = adapted(images).float()
    assert torch.cosine_similarity(found, network(images)).min() > 0.999
