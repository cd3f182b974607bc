import os

import pytest

import fscil_registry as registry
from fscil_plugins._plugins.kinds import BASE_CLASSES
from helpers import own_process


@pytest.mark.slow
def test_broken_and_doubled_plugins_harm_no_others(tmp_path, features):
    (tmp_path / "rival-1.0.dist-info").mkdir()
    (tmp_path / "rival-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    points = "[fscil.classifiers]\nbroken = needs_more:Head\nproto = rival:Head\n"
    (tmp_path / "rival-1.0.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "needs_more.py").write_text("import something_absent")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    errors = {
        entry["name"]: entry["error"]
        for entry in own_process("plugins", "--json", env=environment).json
        if entry["error"]
    }
    assert errors.keys() == {"broken", "proto"}
    assert all(name in errors["proto"] for name in ("rival", "fscil-plugins"))
    arguments = ["run", "--dataset", features, "--base", 6, "--ways", 2, "--plugins"]
    assert own_process(*arguments, "np", env=environment).code == 0
    assert own_process(*arguments, "broken", env=environment).refused("something_absent", "rival")


def test_each_kind_has_one_base_class():
    assert tuple(BASE_CLASSES) == registry.KINDS
