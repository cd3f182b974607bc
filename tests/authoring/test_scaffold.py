"""`fscil plugins new` writes packages that install and work."""

import json
import os
import subprocess
import sys

import pytest

import fscil_registry as registry
from fscil_plugins.testing import check_plugin
from helpers import own_process

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("kind", registry.KINDS)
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


@pytest.mark.slow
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
