"""The shards of a grid share one folder, and together give what the whole grid gives."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import own_process, read_csv

GRID = '[axes]\nplugins = ["np", "teen"]\nseed = [0, 1, 2]\n[tune]\nteen.alpha = [0.1, 0.9]'
TABLES = ("results.csv", "summary.csv", "tuning.csv", "tables.tex")


def tables_in(folder):
    return [(folder / name).read_text() for name in TABLES]


@pytest.mark.slow
def test_each_cell_runs_in_one_shard_and_the_last_writes_the_report(fscil, grid, tmp_path):
    fscil("grid", grid(GRID), "--out", tmp_path / "whole")
    counts = []
    for shard in ("3/3", "1/3", "2/3"):
        assert not (tmp_path / "out/report.html").exists()
        assert fscil("grid", grid(GRID), "--out", tmp_path / "out", "--shard", shard).code == 0
        counts.append(len(list((tmp_path / "out/cells").glob("*.json"))))
    assert counts == [2, 4, 6]
    assert tables_in(tmp_path / "out") == tables_in(tmp_path / "whole")
    assert "6 cells: 6 done" in fscil("grid", grid(GRID), "--out", tmp_path / "out").err


@pytest.mark.slow
def test_shards_run_at_the_same_time(fscil, grid, tmp_path):
    arguments = ["grid", file := grid(GRID), "--out", tmp_path / "out", "--shard"]
    with ThreadPoolExecutor(4) as pool:
        ended = list(pool.map(lambda number: own_process(*arguments, f"{number}/4"), range(1, 5)))
    assert [ran.code for ran in ended] == [0] * 4, ended
    fscil("grid", file, "--out", tmp_path / "whole")
    assert tables_in(tmp_path / "out") == tables_in(tmp_path / "whole")


def test_a_failure_in_one_shard_reaches_the_report_of_another(fscil, grid, tmp_path):
    file = grid('Watched.fail = true\n[axes]\nplugins = ["mine.py:Watched", "np"]')
    assert fscil("grid", file, "--out", tmp_path / "out", "--shard", "1/2").code == 1
    last = fscil("grid", file, "--out", tmp_path / "out", "--shard", "2/2")
    assert last.code == 0 and "asked to fail" in last.out
    assert len(read_csv(tmp_path / "out/failures.csv")) == 1


def test_a_shard_without_cells_ends_well(fscil, grid, tmp_path):
    assert fscil("grid", grid('[axes]\nplugins = ["np"]'), "--out", tmp_path / "out", "--shard", "2/2").code == 0


@pytest.mark.parametrize("flags", [["0/2"], ["3/2"], ["2"], ["1/2", "--fresh"]])
def test_a_faulty_shard_is_refused(fscil, grid, tmp_path, flags):
    assert fscil("grid", grid(GRID), "--out", tmp_path / "out", "--shard", *flags).refused("shard")
    assert not (tmp_path / "out/cells").exists()
