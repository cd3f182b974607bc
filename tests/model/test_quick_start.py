"""`fscil fit` and `fscil predict` compile a pretrained backbone, so that later commands needn't build it."""

import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from fscil_plugins import fit, load
from fscil_plugins._cli.model_files import compile_backbones
from fscil_plugins._engine.encoding import onnx_graphs
from fscil_plugins._engine.networks.network import Network
from helpers import REPOSITORY, own_process, probabilities

PLUGIN = f"{REPOSITORY}/tests/helpers.py:Pretrained"


@pytest.fixture
def model_file(folder, cache, tmp_path):
    """A model whose backbone isn't compiled."""
    save_file(nn.Linear(192, 12).state_dict(), tmp_path / "weights.safetensors")
    options = {"Pretrained.file": str(tmp_path / "weights.safetensors")}
    fit(folder, f"{PLUGIN},np", options=options, device="cpu").save(tmp_path / "model")
    return tmp_path / "model"


def open_model(file):
    return load(file, plugins=[PLUGIN], device="cpu")


@pytest.fixture
def compile_backbone(fscil, model_file, folder):
    return lambda: fscil("predict", model_file, folder / "test", "--plugin", PLUGIN, "--device=cpu")


def change_the_library(monkeypatch):
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, inputs: torch.tanh(inputs))


def test_a_compiled_model_predicts_the_same_without_its_network(model_file, compile_backbone, folder, monkeypatch):
    expected = probabilities(open_model(model_file), folder / "test")
    assert "Compiling" in compile_backbone().err
    monkeypatch.setattr(Network, "build", None)
    torch.testing.assert_close(probabilities(open_model(model_file), folder / "test"), expected, atol=1e-4, rtol=0)


def test_a_graph_from_a_changed_library_is_warned_of(model_file, fscil, monkeypatch):
    change_the_library(monkeypatch)
    compile_backbones(open_model(model_file))
    assert "now gives other features" in fscil("classes", model_file, "--plugin", PLUGIN).err


def test_exporting_checks_the_network_that_it_exports(model_file, compile_backbone, fscil, tmp_path, monkeypatch):
    compile_backbone()
    change_the_library(monkeypatch)
    assert "now gives other" not in fscil("classes", model_file, "--plugin", PLUGIN).err
    assert "now gives other" in fscil("export", model_file, "--onnx", tmp_path / "graph.onnx", "--plugin", PLUGIN).err


def test_a_backbone_that_cannot_be_compiled_still_predicts(compile_backbone, monkeypatch):
    monkeypatch.setattr(onnx_graphs, "export", None)
    ran = compile_backbone()
    assert "can't be compiled" in ran.err
    assert "digit 5" in ran.out
    assert "ompil" not in compile_backbone().err  # No later call tries again.


@pytest.mark.network
@pytest.mark.slow
def test_after_fit_a_prediction_imports_neither_timm_nor_torchvision(fscil, folder, cache, tmp_path):
    fscil("fit", folder, "--model", tmp_path / "model", "--set", "dino.size=56", "--device=cpu")
    command = [sys.executable, "-X", "importtime", "-m", "fscil_plugins"]
    ran = own_process("predict", tmp_path / "model", folder / "test/digit 0", "--device=cpu", command=command)
    assert "digit 0" in ran.out
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert "torch" in imported
    assert not imported & {"timm", "torchvision", "torch._dynamo"}
