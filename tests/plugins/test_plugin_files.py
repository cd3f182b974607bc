"""A plugin file imports the modules beside it, and harms no other import."""

import sys

import pytest

from fscil_plugins import FscilError, run
from lab import Lab


def test_two_folders_each_get_their_own_module_of_one_name(lab, tmp_path):
    other = Lab(tmp_path / "other")
    other.set("norms.py", "POWER", 1)  # The head imports it only when it predicts.
    path_before = list(sys.path)
    plugins = f"{lab.plugins('net.py:Net')},a={lab.plugins('head.py:Head')},b={other.plugins('head.py:Head')}"
    diagnostics = run(plugins, **lab.settings)["runs"][0]["diagnostics"]
    assert diagnostics["a"] != diagnostics["b"]
    assert sys.path == path_before
    assert "norms" not in sys.modules


@pytest.mark.parametrize("name", ["torch.py", "pathlib.py", "fscil_plugins/__init__.py"])
def test_a_neighbour_replaces_no_installed_module(lab, name):
    lab.write(name, "raise RuntimeError('the wrong module')")
    assert run(lab.plugins("net.py:Net", "shift.py:Shift", "np"), **lab.settings)["runs"]


def test_a_missing_neighbour_is_named_and_can_be_added(lab):
    (lab.folder / "pooling.py").unlink()
    with pytest.raises(FscilError, match="No module named 'pooling'"):
        run(lab.plugins("net.py:Net", "np"), **lab.settings)
    lab.write("pooling.py", "SIDE = 2")
    assert run(lab.plugins("net.py:Net", "np"), **lab.settings)["runs"]
