import pytest
import torch
import torch.nn.functional as F
from fscil_lora import LowRank
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

from fscil_plugins import fit
from fscil_plugins.testing import check_plugin, checks_for

DIGITS = load_digits()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path))


def images_of(digit):
    return [Image.fromarray((15 * image).astype("uint8")) for image in DIGITS.images[DIGITS.target == digit][:4]]


def test_an_adapter_starts_as_its_layer_and_adds_an_update_of_its_rank():
    layer = nn.Linear(6, 5)
    adapter, inputs = LowRank(layer, rank=2), torch.eye(6)
    assert torch.equal(adapter(inputs), layer(inputs))
    nn.init.normal_(adapter.up.weight)
    assert torch.linalg.matrix_rank(adapter(inputs) - layer(inputs), atol=1e-4) == 2


def drift_in_a_session(**options):
    options = {"dino.size": 28, "lora.epochs": 1} | {f"lora.{name}": value for name, value in options.items()}
    model = fit({"0": images_of(0), "1": images_of(1)}, "dino,lora,np", options=options)
    before = model.encode(images_of(0))
    model.add({"2": images_of(2), "3": images_of(3)})
    return 1 - F.cosine_similarity(before, model.encode(images_of(0))).mean().item()


@pytest.mark.slow
@pytest.mark.network
def test_a_session_changes_the_features_and_less_so_if_they_are_held():
    assert drift_in_a_session(session_epochs=0) < 1e-6 < drift_in_a_session(hold=100) < drift_in_a_session(hold=0)


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("check", checks_for("lora"))
def test_keeps_the_contract(check):
    check_plugin("lora", check)
