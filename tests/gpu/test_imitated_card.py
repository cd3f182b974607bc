"""The CUDA branches, on a machine that needs no card. `imitation.py` says what this can show."""

import sys
from pathlib import Path

import pytest

import fscil_registry as registry
from fscil_plugins import load, run
from helpers import own_process

pytestmark = pytest.mark.slow

IMITATION = Path(__file__).with_name("imitation.py")
SIZES = ["--base", 4, "--ways", 2]
TRAINERS = [entry.name for entry in registry.entries(["trainer"]) if entry.package == "fscil-plugins"]
TRAINERS_OF_TRANSFORMERS = ["adapter", "asp"]

FORGETS_THE_DEVICE = """
import torch
from fscil_plugins import Classifier

class Forgetful(Classifier):
    def after_base(self, session):
        {mistake}

    def on_session(self, session):
        pass

    def predict(self, queries):
        return queries.features
"""


def on_card(*arguments):
    return own_process(*arguments, command=[sys.executable, IMITATION])


def result_on_card(plugins, dataset, options, *flags):
    settings = [f"--set={name}={value}" for name, value in options.items()]
    result = on_card("run", "--plugins", plugins, "--dataset", dataset, *SIZES, *settings, *flags, "--json").json
    assert result["config"]["device"] == "cuda"
    return result


@pytest.mark.parametrize("mistake", ["session.features + torch.ones(1)", "torch.rand(1, generator=session.generator)"])
def test_the_imitation_refuses_what_a_card_refuses(mistake, features, tmp_path):
    plugin = tmp_path / "forgetful.py"
    plugin.write_text(FORGETS_THE_DEVICE.format(mistake=mistake))
    ran = on_card("run", "--plugins", f"{plugin}:Forgetful", "--dataset", features, *SIZES)
    assert "arguments from two devices" in ran.err


@pytest.mark.network
@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_frozen_features_and_closed_form_heads_score_as_on_the_cpu(precision, folder):
    plugins = "resnet18,flip,proto,np,ncm,teen,fecam,whitened"
    options = {"resnet18.size": 32}
    result = result_on_card(plugins, folder, options, "--precision", precision)
    on_cpu = run(plugins, dataset=folder, base=4, ways=2, options=options, device="cpu")
    assert result["config"]["precision"] == {"auto": "bf16", "fp32": "fp32"}[precision]
    assert result["summary"]["last"]["mean"] == pytest.approx(on_cpu["summary"]["last"]["mean"], abs=7)


def test_heads_that_draw_random_numbers_run(features):
    options = {"ln.steps": 2, "ln.session_steps": 2, "gat.episodes": 2, "sgd.steps": 2, "sgd.base_steps": 2}
    result = result_on_card("ln,gat,sgd,ranpac,vote", features, options | {"ranpac.width": 50})
    assert result["runs"][0]["sessions"][-1]["classes"] > 4


@pytest.mark.parametrize(
    "trainer",
    [
        pytest.param(name, marks=[pytest.mark.network] if name in TRAINERS_OF_TRANSFORMERS else [])
        for name in TRAINERS
        if name != "checkpoint"
    ],
)
def test_every_trainer_runs_its_steps(trainer, folder):
    backbone, size = ("dino", 28) if trainer in TRAINERS_OF_TRANSFORMERS else ("resnet20", 12)
    quick_options = registry.find(trainer, ["trainer"]).load().quick_options
    options = {
        f"{trainer}.{name}": value[0] if isinstance(value, tuple) else value for name, value in quick_options.items()
    }
    result = result_on_card(f"{backbone},{trainer},np", folder, options | {f"{backbone}.size": size})
    assert result["runs"][0]["training"][trainer][0]["loss"] > 0


@pytest.mark.network
def test_asp_starts_its_head_from_prototypes(folder):
    result = result_on_card("dino,asp", folder, {"dino.size": 28, "asp.epochs": 1, "asp.head_start": "prototypes"})
    assert result["runs"][0]["training"]["asp"][0]["loss"] > 0


@pytest.mark.network
def test_a_model_from_the_card_gives_its_labels_on_the_cpu(folder, tmp_path):
    model = tmp_path / "model.fscil"
    fitted = on_card("fit", folder, "--plugins", "resnet18,whitened", "--set", "resnet18.size=32", "--model", model)
    assert fitted.code == 0, fitted.err
    answers = load(model, device="cpu").predict(folder / "train/digit 0")
    assert {answer.label for answer in answers} == {"digit 0"}
