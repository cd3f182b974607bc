"""Every built-in keeps the contract, and each check catches a plugin that breaks it."""

import numpy as np
import pytest
import torch

import fscil_registry as registry
import helpers
from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, Observer, Trainer, learned
from fscil_plugins.testing import check_plugin, checks_for
from helpers import Nearest

NETWORK = pytest.mark.network
SLOW = pytest.mark.slow

KINDS = ["classifier", "aggregator", "trainer", "wrapper", "metric", "observer"]
NAMES = [entry.name for entry in registry.entries(KINDS) if entry.package == "fscil-plugins"]
MARKS = dict.fromkeys(["alice", "bidist", "cec", "cfscil", "f2m", "metafscil", "nc-fscil", "savc", "topic"], SLOW)
MARKS |= dict.fromkeys(["adapter", "asp", "quick-lora"], (NETWORK, SLOW))

# The other backbones share their code with these six. The plugins that need files are in tests/builtin.
BUILT_INS = [
    *(pytest.param(name, {}, marks=MARKS.get(name, [])) for name in NAMES if name != "checkpoint"),
    pytest.param("fecam", {"calibrated": True}),
    pytest.param("ranpac", {"calibrated": True}),
    pytest.param("sgd", {"update": "backbone"}, marks=SLOW),
    pytest.param("np", {"base": "trained"}),
    pytest.param("savc", {"finetune": True}, marks=SLOW),
    pytest.param("dino", {"size": 28}, marks=NETWORK),
    pytest.param("resnet18", {"size": 32}, marks=NETWORK),
    pytest.param("timm", {"size": 32}, marks=NETWORK),
    pytest.param("hf", {"size": 28}, marks=[NETWORK, SLOW]),
    pytest.param("resnet12", {"size": 16}, marks=SLOW),
    pytest.param("resnet20", {}),
]


@pytest.mark.parametrize(("name", "options"), [*BUILT_INS, ("digits", {})])
def test_built_ins_keep_the_contract(name, options):
    check_plugin(name, options=options)


@pytest.mark.cuda
@pytest.mark.parametrize(("name", "options"), BUILT_INS)
def test_built_ins_keep_the_contract_on_cuda(name, options):
    skipped = {"device_discipline"}
    if registry.is_installed(name, ["trainer"]) or options.keys() & {"update", "base"}:
        skipped |= {"repeatable", "state_survives"}  # CUDA's convolutions add their gradients in no fixed order.
    for check in set(checks_for(name)) - skipped:
        check_plugin(name, check, options=options, device="cuda")


class ForgetsColumns(Nearest):
    def predict(self, queries):
        return super().predict(queries)[:, :5]


class DividesByNorms(Nearest):
    def predict(self, queries):
        return super().predict(queries) / queries.features.norm(dim=1, keepdim=True)


class Unseeded(Nearest):
    def after_base(self, session):
        self.means = session.class_means() + np.random.default_rng().normal()


class NormalisesInPlace(Nearest):
    def after_base(self, session):
        super().after_base(session)
        session.features.div_(2)


class Transductive(Nearest):
    def predict(self, queries):
        return (queries.features - queries.features.mean(0)) @ self.means.T


class CountsQueries(Nearest):
    seen: torch.Tensor = learned()

    def predict(self, queries):
        self.seen = queries.features.clone()
        return super().predict(queries)


class HidesState(Nearest):
    def on_session(self, session):
        super().on_session(session)
        self.shift = 5

    def predict(self, queries):
        return super().predict(queries) + getattr(self, "shift", 0)


class UsesDefaultDevice(Nearest):
    def predict(self, queries):
        return super().predict(queries) + torch.ones(len(self.means))


FAULTY = {
    "shapes": ForgetsColumns,
    "finite": DividesByNorms,
    "repeatable": Unseeded,
    "inputs_unchanged": NormalisesInPlace,
    "batch_independent": Transductive,
    "predict_keeps_state": CountsQueries,
    "state_survives": HidesState,
    "device_discipline": UsesDefaultDevice,
}


class Twins(Dataset):
    benchmark = Benchmark(base=1, ways=1, sessions=1)

    def load(self, root):
        return Data(["a", "b"], [Item(str(np.random.default_rng().random()), 0, None)] * 2)


class Meddler(Observer):
    def on_result(self, result):
        result["runs"].clear()


@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        *((check, FAULTY[check]) for check in checks_for(Nearest)),
        ("shapes", Twins),
        ("repeatable", Twins),
        ("inputs_unchanged", Meddler),
    ],
)
def test_a_faulty_plugin_fails_with_the_rule_and_the_remedy(check, plugin):
    with pytest.raises(AssertionError, match=f"^{check}: .* Rule: .* Remedy: "):
        check_plugin(plugin, check)


def test_the_command_says_which_checks_fail(fscil):
    assert fscil("plugins", "check", "ncm", "--set", "shots=2").out.count("ok ") == 8
    failed = fscil("plugins", "check", f"{__file__}:Transductive")
    assert (failed.code, failed.out.count("FAILED"), "FAILED  batch_independent" in failed.out) == (1, 1, True)


class Crashes(Nearest):
    def after_base(self, session):
        raise KeyError("typo")


class SqueezesOneImage(Nearest):
    def predict(self, queries):
        return super().predict(queries).squeeze()


class NeedsTwoShots(Nearest):
    def on_session(self, session):
        self.means = torch.cat([self.means, torch.stack([rows[1] for rows in session.by_class()])])


class NeedsPixels(Nearest):
    def after_base(self, session):
        if session.features.shape[1] != 192:
            raise FscilError("It is made for 192 features.")
        super().after_base(session)


class NamesItsBackbone(NeedsPixels):
    check_backbone = f"{helpers.__file__}:Pixels"


class NeedsLargeImages(Trainer):
    def train_base(self, training):
        if training.images.preprocessing.size < 40:
            raise FscilError("It needs 40 pixels.")


class HidesSessions(Trainer):
    def train_session(self, training):
        training.labels.add_(1)


class Absent(Twins):
    def load(self, root):
        raise FileNotFoundError("twins.zip")


@pytest.mark.parametrize(
    ("plugin", "check", "remedy"),
    [
        (Crashes, "shapes", "Mend that. .* It got random features."),
        (Crashes, "state_survives", "Mend that. .* It got random features."),
        (ForgetsColumns, "repeatable", "Return one row per image, and one column"),
        (SqueezesOneImage, "batch_independent", "Return one row per image, and one column"),
        (DividesByNorms, "finite", "Guard divisions"),
        (NeedsTwoShots, "finite", "Allow for a class of one image"),
        (NeedsLargeImages, "finite", ".* It ran on resnet20 at 32 px.* --set resnet20.size=224"),
        (HidesSessions, "inputs_unchanged", "Copy first"),
        (Twins, "shapes", "Give each item a name of its own"),
        (Absent, "repeatable", "Name the folder that holds the data with --root"),
    ],
)
def test_the_remedy_fits_the_cause(plugin, check, remedy):
    with pytest.raises(AssertionError, match=f"Remedy: {remedy}"):
        check_plugin(plugin, check)


def test_a_plugin_that_doesnt_run_is_reported_once(fscil):
    failed = fscil("plugins", "check", f"{__file__}:Crashes")
    assert (failed.code, failed.out.count("FAILED"), "The other checks need" in failed.out) == (1, 1, True)


def test_a_plugin_is_checked_on_the_backbone_and_the_size_that_it_needs(fscil):
    backbone = ["--backbone", f"{helpers.__file__}:Pixels", "--set", "Pixels.size=8"]
    assert fscil("plugins", "check", f"{__file__}:NeedsPixels", *backbone).out.count("ok ") == 8
    check_plugin(NamesItsBackbone, "shapes", options={"Pixels.size": 8})
    check_plugin(NeedsLargeImages, "shapes", options={"resnet20.size": 40})


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["np", "--backbone", "ncm"], "'ncm' is no backbone"),
        (["np", "--backbone", "ce"], "must start with a backbone"),
        (["vote", "--backbone", "resnet20"], "checked without a backbone"),
        (["np", "--set", "dino.size=28"], "isn't in the check"),
    ],
)
def test_a_backbone_that_cant_serve_is_refused(fscil, arguments, phrase):
    fscil("plugins", "check", *arguments).refused(phrase)
