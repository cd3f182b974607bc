"""A file that is edited while a job runs, and restored afterwards, leaves no wrong work in the cache."""

import pytest

from fscil_plugins import fit, run
from helpers import runs_of
from lab import FILES

EDITS_WHILE_BUILDING = """
import os, pathlib
import net
class Net(net.Net):
    def build(self, weights, size):
        if "EDIT" in os.environ:
            name, text = os.environ["EDIT"].split(":")
            pathlib.Path(__file__).with_name(name).write_text(text)
        return super().build(weights, size)
"""


@pytest.fixture
def plugins(lab):
    lab.write("editing.py", EDITS_WHILE_BUILDING)
    return lab.plugins("editing.py:Net", "shift.py:Shift", "head.py:Head")


def test_a_job_runs_the_code_that_it_started_with_also_where_it_imports_late(lab, plugins, monkeypatch):
    monkeypatch.setenv("EDIT", "norms.py:POWER = 1")
    during = run(plugins, **lab.settings)
    monkeypatch.delenv("EDIT")
    assert runs_of(run(plugins, **lab.settings)) != runs_of(during)
    lab.write("norms.py", FILES["norms.py"])
    assert runs_of(run(plugins, **lab.settings)) == runs_of(during)


def test_an_installed_module_that_is_edited_before_its_late_import_is_named(lab, monkeypatch):
    monkeypatch.syspath_prepend(lab.folder / "installed")
    lab.write("installed/late_helper.py", "")
    lab.write(
        "editing.py",
        EDITS_WHILE_BUILDING.replace("with_name(name)", "parent.joinpath(name)") + "        import late_helper",
    )
    monkeypatch.setenv("EDIT", "installed/late_helper.py:EDITED = 1")
    result = run(lab.plugins("editing.py:Net", "np"), **lab.settings)
    assert any("late_helper.py was edited during the run" in note for note in result["notes"])


@pytest.mark.parametrize("command", ["run", "fit"])
def test_work_on_an_edited_input_file_is_not_kept(lab, plugins, monkeypatch, command):
    options = {"Shift.table": lab.folder / "table.txt"}
    monkeypatch.setenv("EDIT", "table.txt:BIAS = 5")

    def answers():
        if command == "fit":
            return fit(lab.folder / "data", plugins, options=options).predict(lab.folder / "data/test")
        return runs_of(run(plugins, options=options, **lab.settings))

    edited = answers()
    monkeypatch.delenv("EDIT")
    lab.write("table.txt", FILES["table.txt"])
    assert answers() != edited


def test_a_cell_whose_input_file_was_edited_says_so_and_runs_again(fscil, lab, plugins, monkeypatch, no_figures):
    lab.write("grid.toml", f'[run]\nset.Shift.table = "table.txt"\n[axes]\nplugins = ["{plugins}"]')
    flags = [f"--{name}={value}" for name, value in lab.settings.items()]
    arguments = ["grid", lab.folder / "grid.toml", *flags, "--out", lab.folder / "out"]
    monkeypatch.setenv("EDIT", "table.txt:BIAS = 5")
    fscil(*arguments)
    assert "table.txt was edited during the run" in (lab.folder / "out/report.html").read_text()

    monkeypatch.delenv("EDIT")
    lab.write("table.txt", FILES["table.txt"])
    assert "1 cell runs again" in fscil(*arguments).err
    assert "1 done" in fscil(*arguments).err
