"""Compositions that can't work are refused, and faulty plugins are named."""

import pytest
import torch

from fscil_plugins import FscilError, hookimpl, run
from helpers import SMALL, Nearest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--plugins dino,nmc", "Did you mean 'ncm'?"),
        ("--plugins ncm --set ncm.shot=3", "Did you mean 'shots'?"),
        ("--plugins ncm --set nmc.shots=3", "Did you mean 'ncm'?"),
        ("--plugins ncm --set ncm.shots=2.5", "shots must be a whole number"),
        ("--plugins ncm --set ncm.temperature=0", "must be above 0"),
        ("--plugins ncm --set ncm.temperature=nan", "must be a number"),
        ("--plugins ncm --set ncm.shots", "has no value"),
        ("--plugins ncm --set shots=3", "names no plugin"),
        ("--plugins ncm,ncm", "appears twice"),
        ("--plugins dino", "no classifier"),
        ("--plugins ncm,vote,logit-sum", "one aggregator"),
        ("--plugins resnet20,ncm", "random weights"),
        ("--plugins ce,resnet18,ncm", "right after the backbone"),
        ("--plugins resnet18,np --set np.base=trained", "needs a trained head"),
        ("--plugins resnet18,dino,sgd --set sgd.update=backbone", "exactly one backbone"),
        pytest.param("--plugins dino,np --set dino.size=100", "--set dino.size=98", marks=pytest.mark.network),
        ("--plugins nonpc", "is a preset"),
        ("--plugins np --preset nonpc", "not both"),
        ("--preset nonp", "Did you mean 'nonpc'?"),
        ("--dataset digit", "Did you mean 'digits'?"),
        ("--seeds 1,1", "different numbers"),
        ("--seeds -1", "at least 0"),
        ("--draw sometimes", "one of fixed, random"),
        ("--config absent.toml", "no file"),
    ],
)
def test_mistakes_are_refused_before_any_work(fscil, cache, arguments, message):
    assert fscil("run", *arguments.split()).refused(message)
    assert not cache.exists()


def test_a_features_file_takes_no_backbone(fscil, features):
    assert fscil("run", "--plugins", "dino,np", "--dataset", features).refused("Leave out 'dino'")


@pytest.mark.network
def test_options_override_a_preset_and_other_classifiers_use_its_backbone(fscil, folder):
    arguments = ["--preset", "alice", "--dataset", folder, "--base", 4, "--ways", 2, *SMALL, "--set", "alice.epochs=1"]
    arguments += ["--set", "alice.projection=16", "--classifiers", "few=np"]
    config = fscil("run", *arguments, "--json").json["config"]
    options = config["members"][1]["options"]
    assert config["plugins"] == "resnet18,alice,few=np"
    assert (options["epochs"], options["lr"], options["mixes"]) == (1, 0.001, 0)


def test_faulty_plugins_are_named(features):
    class Misspelt(Nearest):
        @hookimpl
        def on_sesion(self, session):
            pass

    class WantsLabels(Nearest):
        def predict(self, queries, labels):
            pass

    class NotFinite(Nearest):
        def predict(self, queries):
            return super().predict(queries) * torch.nan

    faults = [
        (Misspelt, "unknown hook 'on_sesion'"),
        (WantsLabels, "'WantsLabels' has a faulty hook"),
        (NotFinite, "'NotFinite' returned NaN"),
        (Nearest(fail=True), "'Nearest' failed in on_session: RuntimeError: asked to fail"),
    ]
    for plugin, message in faults:
        with pytest.raises(FscilError, match=message):
            run([plugin], dataset=features, base=6, ways=2)
