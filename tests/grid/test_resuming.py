"""A grid keeps the cells that still hold, and says why it runs the others again."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fscil_plugins._grid.execute import run_grid
from fscil_plugins._grid.executor import Executor
from fscil_plugins._grid.folder import holding
from fscil_plugins._grid.grid_file import read_grid
from helpers import REPOSITORY, digit_images, own_process, read_csv
from lab import FILES

GRID = """[run]
dataset = "data"
base = 3
ways = 1
shots = 2
set.Shift.table = "table.txt"
[axes]
plugins = ["net.py:Net,np", "net.py:Net,shift.py:Shift,head.py:Head"]
"""


@pytest.fixture
def arguments(lab, no_figures):
    lab.write("grid.toml", GRID)
    return ["grid", lab.folder / "grid.toml", "--out", lab.folder / "out"]


@pytest.mark.parametrize(
    ("file", "constant", "sentence"),
    [
        ("norms.py", "POWER", "1 cell runs again: the code of 'Head' has changed."),
        ("deep/sizes.py", "SIDE", "2 cells run again: the code of 'Net' has changed."),
        ("table.txt", "BIAS", "1 cell runs again: the content of Shift.table has changed."),
    ],
)
def test_an_edit_is_named(fscil, lab, arguments, file, constant, sentence):
    assert "again" not in fscil(*arguments).err
    lab.set(file, constant, 3)
    assert sentence in fscil(*arguments, "--dry-run").out
    assert sentence in fscil(*arguments).err
    assert "2 done, 0 to run" in fscil(*arguments).err


def test_other_data_options_and_precisions_are_named(fscil, lab, arguments):
    fscil(*arguments)
    digit_images(7, 0, 1)[0].save(lab.folder / "data/test/0/004.png")
    assert "2 cells run again: the data has changed." in fscil(*arguments).err
    assert "run again: shots has changed from 2 to 1." in fscil(*arguments, "--shots", 1, "--dry-run").out
    changed = fscil(*arguments, "--set", "Shift.temperature=2").err
    assert "1 cell runs again: Shift.temperature has changed from 1.0 to 2.0." in changed
    assert "precision has changed from fp32 to bf16" in fscil(*arguments, "--device=cpu", "--precision=bf16").err


def test_fresh_runs_every_cell_again_but_shares_the_work_among_them(fscil, arguments):
    arguments += ["--set", "Shift.temperature=2", "--seeds", "0,1"]
    fscil(*arguments)
    log = fscil(*arguments, "--fresh").err
    assert "4 cells run again: fresh results are asked for." in log
    assert (log.count("Training"), log.count("Encoding")) == (2, 3)


def test_a_fresh_grid_that_was_stopped_goes_on_without_the_old_cache(fscil, lab, arguments, monkeypatch):
    stops = "        if 'STOP' in os.environ: raise KeyboardInterrupt\n"
    lab.write("head.py", "import os" + FILES["head.py"].replace("        GAIN", f"{stops}        GAIN"))
    lab.write("grid.toml", GRID.replace('np", ', 'np", "head.py:Head,net.py:Net", '))
    fscil(*arguments)
    monkeypatch.setenv("STOP", "1")
    assert fscil(*arguments, "--fresh").code != 0
    monkeypatch.delenv("STOP")
    log = fscil(*arguments).err
    assert "1 done, 2 to run" in log
    assert (log.count("Training"), log.count("Encoding")) == (1, 1)  # The frozen features are fresh already.
    assert not (lab.folder / "out/.fresh").exists()


def test_a_grid_waits_for_another_in_its_folder(lab, arguments, log):
    grid = read_grid(str(lab.folder / "grid.toml"), {})
    with ThreadPoolExecutor(1) as pool:
        with holding(lab.folder / "out"):
            running = pool.submit(run_grid, grid, lab.folder / "out", Executor("local", None))
            while not running.done() and not any("Waiting for another grid" in line for line in log):
                time.sleep(0.01)
            assert not (lab.folder / "out/grid.json").exists()
        assert running.result().failures == 0


def test_a_cell_that_fails_after_an_edit_leaves_no_old_figure(fscil, lab, arguments, monkeypatch):
    fscil(*arguments)
    lab.write("pooling.py", "SIDE = 'wide'")
    monkeypatch.setenv("FSCIL_DEBUG", "1")
    failed = fscil(*arguments)
    assert failed.code == 1
    assert 'net.py", line 10, in build' in failed.err
    assert read_csv(lab.folder / "out/results.csv") == []
    assert not (lab.folder / "out/report.html").exists()


@pytest.mark.slow
def test_a_worker_that_loads_edited_code_gives_no_result_for_the_old_code(lab, arguments):
    # The grid's own process loads the file first, and so edits it before any worker does.
    editing = "import pathlib; pathlib.Path(__file__).with_name('norms.py').write_text('POWER = 1')\n"
    lab.write("editor.py", editing + FILES["head.py"].replace("Head", "Editor"))
    lab.write("grid.toml", GRID.replace('head.py:Head"', 'head.py:Head", "net.py:Net,editor.py:Editor"'))
    assert "Since the grid started, the code of 'Head' has changed" in own_process(*arguments, "--executor=ray").err

    lab.write("grid.toml", GRID)
    lab.write("norms.py", FILES["norms.py"])
    assert "1 cell runs again: the code of 'Head' has changed." in own_process(*arguments).err


def test_a_grid_of_the_first_release_opens_and_runs_again_to_the_same_figures(fscil, grid, tmp_path):
    """Never make these files again: every later release must open them as they are."""
    out = shutil.copytree(REPOSITORY / "tests/files/format-1-grid", tmp_path / "out")
    assert fscil("report", out).code == 0
    old = read_csv(out / "summary.csv")
    assert [row["last"] for row in old] == ["77.5", "79.5"]

    ran = fscil("grid", grid('[axes]\nplugins = ["np", "ncm"]'), "--draw", "fixed", "--out", out)
    assert "2 cells run again: an earlier fscil recorded neither the code nor the data." in ran.err
    assert read_csv(out / "summary.csv")[0]["forgetting"] != old[0]["forgetting"] == ""
    assert [row | {"forgetting": "", "gacc": ""} for row in read_csv(out / "summary.csv")] == old
