"""Listing, scaffolding and installing plugins, through real entry points."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from fscil_plugins._scaffold import KINDS
from fscil_plugins.testing import check_plugin
from helpers import REPOSITORY, own_process

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def loaded_after(program, *arguments):
    """The modules that a program imports."""
    report = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", f"{report}; {program}", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


MAIN = "from fscil_plugins._cli import main; main()"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["cache"]])
def test_help_imports_no_torch_and_no_plugin(arguments):
    assert not loaded_after(MAIN, *arguments) & {"torch", "fscil_builtin", "numpy"}


def test_importing_the_package_imports_no_torch_and_leaves_the_logger_alone():
    assert not loaded_after("import fscil_plugins") & {"torch", "loguru"}
    everything = (
        "from fscil_plugins import *; import fscil_plugins.testing; from loguru import logger; logger.remove(0)"
    )
    assert "torch" in loaded_after(everything)


def test_a_run_from_the_cache_imports_neither_timm_nor_torchvision(fscil, folder):
    arguments = ["run", "--plugins", "dino,np", "--dataset", folder, "--base", 4, "--ways", 2, "--set", "dino.size=28"]
    assert fscil(*arguments).code == 0
    assert not loaded_after(MAIN, *arguments) & {"timm", "torchvision", "onnxruntime", "matplotlib"}


def test_the_listing_has_packages_and_a_plugin_its_options(fscil):
    listed = {(entry["kind"], entry["name"]): entry for entry in fscil("plugins", "--json").json}
    assert all(entry["summary"] and not entry["error"] for entry in listed.values())
    assert listed["classifier", "simpleshot"]["package"] == "fscil-simpleshot"
    shown = fscil("plugins", "alice").out
    assert all(text in shown for text in ("Peng et al.", "margin", "0.4", "alice (preset", "On cifar100"))
    assert fscil("plugins", "alise").refused("Did you mean 'alice'?")


def test_broken_doubled_and_newer_plugins_harm_no_others(tmp_path, features):
    (tmp_path / "rival-1.0.dist-info").mkdir()
    (tmp_path / "rival-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    points = "[fscil.classifiers]\nbroken = needs_more:Head\nproto = newer:Head\nnewer = newer:Head\n"
    (tmp_path / "rival-1.0.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "needs_more.py").write_text("import something_absent")
    (tmp_path / "newer.py").write_text(
        "from fscil_plugins import Classifier\nclass Head(Classifier):\n    interface = 2"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    errors = {
        entry["name"]: entry["error"]
        for entry in own_process("plugins", "--json", env=environment).json
        if entry["error"]
    }
    assert errors.keys() == {"broken", "proto", "newer"}
    assert all(name in errors["proto"] for name in ("rival", "fscil-plugins"))
    assert "interface version 2" in errors["newer"]
    arguments = ["run", "--dataset", features, "--base", 6, "--ways", 2, "--plugins"]
    assert own_process(*arguments, "np", env=environment).code == 0
    assert own_process(*arguments, "broken", env=environment).refused("something_absent", "rival")


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_of_each_kind_keeps_the_contract(fscil, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    assert fscil("plugins", "new", "my-idea", "--kind", kind).code == 0
    check_plugin("my-idea/fscil_my_idea.py:MyIdea")
    assert fscil("plugins", "new", "my-idea").refused("exists already")


@pytest.mark.parametrize("name", ["../up", "two words", "ncm", "plugins", "9lives"])
def test_a_new_plugin_needs_a_free_plain_name(fscil, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert fscil("plugins", "new", name).refused(name)
    assert not list(tmp_path.iterdir())


def test_a_new_package_installs_and_runs_in_a_grid_beside_ncm(fscil, features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fscil("plugins", "new", "mine")
    subprocess.run([*PIP, "install", *OFFLINE, "--target", "site", "./mine"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-m", "pytest", "-q", "mine"], env=environment, check=True)
    (tmp_path / "grid.toml").write_text(
        f'[run]\ndataset = {json.dumps(str(features))}\nbase = 6\nways = 2\n[axes]\nplugins = ["mine", "ncm"]'
    )
    assert own_process("grid", "grid.toml", "--out", "out", env=environment).code == 0
    assert [line.split(",")[0] for line in (tmp_path / "out/results.csv").open()] == ["plugins", "mine", "ncm"]


def test_the_wheel_holds_three_packages_and_their_data(tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, REPOSITORY], check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "fscil_plugins",
        "fscil_registry",
        "fscil_builtin",
    }
    assert {"fscil_plugins/_report/page.html", "fscil_builtin/studies/nonpc-logits.toml"} <= set(names)
