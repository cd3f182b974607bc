"""Renaming an alias or a project's folder changes nothing, and no result holds a path that nobody typed."""

import json
import shutil
from pathlib import Path

import pytest

from fscil_plugins import report, run
from helpers import read_csv, runs_of
from lab import work_of

GRID = """[run]
dataset = "data"
base = 3
ways = 1
shots = 2
class_order = "order.txt"
set.Shift.table = "table.txt"
[axes]
plugins = ["net.py:Net,shift.py:Shift,sgd", "net.py:Net,shift.py:Shift,head.py:Head"]
"""


@pytest.fixture
def project(lab, no_figures):
    lab.write("order.txt", "3\n2\n1\n0\n")
    lab.write("data/train/0/notes.txt", "It is no image.")
    lab.write("grid.toml", GRID)
    return lab


def test_aliases_change_no_figure_and_cost_no_work(lab):
    first = run(lab.plugins("net.py:Net", "shift.py:Shift", "sgd"), **lab.settings)
    aliased = run(f"a={lab.plugins('net.py:Net')},b={lab.plugins('shift.py:Shift')},c=sgd", **lab.settings)
    assert work_of(aliased) == (0, False)
    assert runs_of(aliased)[0]["diagnostics"]["c"] == runs_of(first)[0]["diagnostics"]["sgd"]


def test_a_grid_resumes_after_its_folder_and_its_aliases_are_renamed(fscil, project, tmp_path):
    assert fscil("grid", project.folder / "grid.toml", "--out", project.folder / "out").code == 0
    project.write("grid.toml", GRID.replace("sgd", "Ours=sgd").replace('"data"', '"photos"'))
    (project.folder / "data").rename(project.folder / "photos")
    moved = Path(shutil.move(project.folder, tmp_path / "moved"))
    assert "2 done, 0 to run" in fscil("grid", moved / "grid.toml", "--out", moved / "out").err
    results = [json.loads(file.read_text()) for file in (moved / "out/cells").iterdir()]
    assert {alias for result in results for alias in result["runs"][0]["diagnostics"]} == {"Ours", "Head"}
    assert {result["config"]["dataset"] for result in results} == {"photos"}


def test_an_aggregator_that_may_read_aliases_runs_again_for_others(fscil, project):
    aggregator = "class First(Aggregator):\n    def aggregate(self, logits): return logits[min(logits)]"
    project.write("first.py", f"from fscil_plugins import Aggregator\n{aggregator}")
    for alias in ("a", "z"):
        project.write("grid.toml", GRID.replace("sgd", f"{alias}=sgd,np,first.py:First"))
        ran = fscil("grid", project.folder / "grid.toml", "--out", project.folder / "out")
    assert "1 done, 1 to run" in ran.err


def test_cells_that_differ_only_in_aliases_each_have_their_row(fscil, project):
    project.write("grid.toml", GRID.replace("head.py:Head", "Ours=sgd"))
    fscil("grid", project.folder / "grid.toml", "--out", project.folder / "out")
    plain, ours = read_csv(project.folder / "out/summary.csv")
    assert plain["last"] == ours["last"] and "Ours" in ours["method"] and "Ours" not in plain["method"]


def test_nothing_that_is_written_holds_a_path_that_nobody_typed(fscil, project, monkeypatch):
    monkeypatch.chdir(project.folder.parent)
    project.write("head.py", (project.folder / "head.py").read_text().replace("GAIN = 1", "open(__file__ + '.absent')"))
    assert fscil("grid", "lab/grid.toml", "--out", "out").code == 1
    flags = [
        "--plugins",
        "lab/net.py:Net,lab/shift.py:Shift",
        "--set",
        "Shift.table=lab/table.txt",
        "--dataset",
        "lab/data",
    ]
    assert fscil("features", *flags, "--base", 3, "--ways", 1, "--shots", 2, "--out", "out/f.safetensors").code == 0
    written = {file.name: file.read_bytes() for file in Path("out").rglob("*.*") if file.is_file()}
    assert b"head.py.absent" in written["failures.csv"] and b"notes.txt" in written["report.html"]
    assert [name for name, content in written.items() if Path.cwd().name.encode() in content] == []


def test_a_report_knows_data_and_files_by_their_content(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project.folder)
    shutil.copytree("data", "copy")
    shutil.copyfile("table.txt", "same.txt")
    for seed, (data, table) in enumerate([("data", "table.txt"), (f"{project.folder}/copy/", "same.txt")]):
        settings = project.settings | {"dataset": data, "seeds": seed, "options": {"Shift.table": table}}
        result = run("net.py:Net,shift.py:Shift,np", out=tmp_path / f"runs/{seed}", **settings)
        assert (result["config"]["dataset"], result["config"]["members"][1]["options"]["table"]) == (str(data), table)
    assert [row["runs"] for row in report(tmp_path / "runs")] == [2]
