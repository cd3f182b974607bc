"""What the trainers and methods learn in the base session, and which networks they can train."""

import pytest
import torch

from builtin.short_trainings import short_run
from fscil_plugins import FscilError, fit, run
from fscil_plugins._common.tensors import load_tensors
from internals import engine_of

TRAINERS = ["ce", "cosine", "alice"]
METHODS = ["cec", "fact", "savc", "bidist", "f2m", "cfscil", "nc-fscil"]


@pytest.mark.parametrize("name", [*TRAINERS, *(pytest.param(name, marks=pytest.mark.slow) for name in METHODS)])
def test_each_trainer_learns_real_digits(name, cache):
    options = {f"{name}.epochs": 6, f"{name}.lr": 0.02, f"{name}.auto_augment": False}
    if name == "nc-fscil":  # Its mixtures and its loss take longer.
        options |= {"nc-fscil.warmup_steps": 0, "nc-fscil.epochs": 24}
    result = short_run(name, "np" if name in TRAINERS else "", options=options)["runs"][0]

    curve = result["training"][name]
    losses = [row["loss"] for row in curve]
    assert max(row["accuracy"] for row in curve[1:]) > curve[0]["accuracy"]
    early_epoch = 1 if name == "savc" else 0  # SAVC's loss rises while its queue fills.
    assert losses[5] < losses[early_epoch]
    assert result["sessions"][0]["accuracy"] > 50  # Chance is 25.
    assert result["stored_images"] == {"bidist": 6, "f2m": 10}.get(name, 0)


def test_one_training_serves_all_the_session_updates_of_the_nonpc_paper(cache):
    first = short_run("ce", "np")
    options = {"M1.update": "none", "M2.update": "current", "M5.update": "backbone", "M5.steps": 5, "P.base": "trained"}
    second = short_run("ce", "M1=sgd,M2=sgd,M5=sgd,P=proto,np", options=options)
    assert first["environment"]["trained_backbones"] == 1
    assert second["environment"]["trained_backbones"] == 0
    assert second["environment"]["encoded_images"] == 0

    diagnostics = second["runs"][0]["diagnostics"]
    assert diagnostics["np"] == first["runs"][0]["diagnostics"]["np"]

    trained_state, _ = load_tensors(next(cache.glob("trained/*.safetensors")))
    trained_norms = trained_state["trainer.head"].norm(dim=1).tolist()
    for alias in ("M1", "M2", "P"):
        assert diagnostics[alias][-1]["weight_norms"][:4] == pytest.approx(trained_norms, abs=1e-4)

    def base_logits(alias, session):
        return diagnostics[alias][session]["mean_logits"][0][:4]

    assert base_logits("M2", -1) == pytest.approx(base_logits("M2", 0), abs=1e-3)
    assert base_logits("M5", -1) != pytest.approx(base_logits("M5", 0), abs=1e-3)


def test_another_recipe_or_seed_or_data_trains_again(folder, cache):
    short_run("ce", "np", folder)
    for change in ({"options": {"ce.label_smoothing": 0.1}}, {"seeds": 1}, {"base_shots": 10}):
        assert short_run("ce", "np", folder, **change)["environment"]["trained_backbones"] == 1


@pytest.mark.network
def test_adapter_trains_nothing_but_its_adapters(folder):
    model = fit(folder, "dino,adapter,np", options={"dino.size": 28, "adapter.epochs": 1})
    network = engine_of(model).networks[0]
    before = network.build().state_dict()
    after = network.module.state_dict()

    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed
    assert all(".adapter." in name for name in changed)


@pytest.mark.network
@pytest.mark.parametrize(
    ("plugins", "message"),
    [("dino,fact", "Use a ResNet"), ("resnet18,adapter,np", "transformer"), ("resnet18,quick-lora,np", "transformer")],
)
def test_a_trainer_refuses_a_network_that_it_cannot_work_on(folder, plugins, message):
    with pytest.raises(FscilError, match=message):
        run(plugins, dataset=folder, base=4, ways=2)
