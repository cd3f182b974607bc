"""The CUDA branches, on a machine that needs no card. `imitation.py` says what this can show."""

import json
import sys
from pathlib import Path

import pytest

import fscil_registry as registry
from helpers import own_process

pytestmark = pytest.mark.slow

IMITATION = Path(__file__).with_name("imitation.py")
SIZES = ["--base", 4, "--ways", 2]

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


def built_in(*kinds):
    entries = registry.entries(kinds)
    return [entry.name for entry in entries if entry.package == "fscil-plugins" and entry.name != "checkpoint"]


def examined(*checks):
    """Return the doctor's exit status, its report, and what each failed check said."""
    ran = on_card("doctor", *checks, "--json")
    report = json.loads(ran.out)
    assert [check["name"] for check in report["checks"]] == ["device", *checks]
    return ran.code, report, {check["name"]: check["detail"] for check in report["checks"] if not check["ok"]}


@pytest.mark.parametrize(
    "checks",
    [
        built_in("trainer")[:5],
        built_in("trainer")[5:],
        [*built_in("classifier"), *built_in("aggregator"), *built_in("wrapper"), "encoding", "saving", "resuming"],
    ],
    ids=["first trainers", "other trainers", "the rest"],
)
def test_the_doctor_finds_no_fault_on_a_sound_card(checks):
    code, report, failures = examined(*checks)
    assert (code, failures) == (0, {})
    assert (report["device"], report["precision"]) == ("cuda", "bf16")


def test_a_card_without_bf16_encodes_in_fp16(monkeypatch):
    monkeypatch.setenv("IMITATED_CARD", "T4")
    _, report, failures = examined("encoding", "benchmark")
    assert (report["precision"], failures) == ("fp16", {})
    assert not any(check["warnings"] for check in report["checks"])


@pytest.mark.parametrize(
    ("fault", "checks", "failing", "words"),
    [
        ("linalg_solve_triangular:wrong", ["np", "ranpac", "teen"], "ranpac", "outputs differ by"),
        ("convolution_backward:wrong", ["np", "ce", "encoding"], "ce", "updates differ by"),
        ("linalg_cholesky_ex:assertion", ["np", "ranpac", "teen"], "ranpac", "at _ridge.py"),
        ("linalg_cholesky_ex:crash", ["np", "ranpac", "teen"], "ranpac", "process died"),
    ],
)
def test_the_doctor_finds_a_planted_fault_and_goes_on(fault, checks, failing, words, monkeypatch):
    monkeypatch.setenv("IMITATED_FAULT", fault)
    code, _, failures = examined(*checks)
    assert (code, list(failures)) == (1, [failing])
    assert words in failures[failing]


@pytest.mark.network
def test_asp_starts_its_head_from_prototypes(folder):
    """The doctor tries only each plugin's default way."""
    result = result_on_card("dino,asp", folder, {"dino.size": 28, "asp.epochs": 1, "asp.head_start": "prototypes"})
    assert result["runs"][0]["training"]["asp"][0]["loss"] > 0
