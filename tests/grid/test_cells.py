"""A grid's cells equal single runs, and share their work."""

import json

import pytest

import fscil_plugins
from fscil_plugins import run
from fscil_plugins._results.metrics import FINAL_METRICS
from helpers import read_csv, write_features


def test_cells_equal_single_runs_and_option_axes_apply_where_their_alias_is(fscil, grid, tmp_path):
    text = """[axes]
    plugins = ["np", "ncm", "np, ncm, vote"]
    shots = [1, 5]
    ncm.shots = [2, 0]
    seed = [0, 1]
    [[exclude]]
    plugins = ["ncm", "np,ncm,vote"]
    shots = 1
    """
    assert fscil("grid", grid(text), "--out", tmp_path / "out").code == 0
    found = read_csv(tmp_path / "out/results.csv")
    assert list(found[0]) == ["plugins", "shots", "ncm.shots", "seed", *FINAL_METRICS]
    assert len(found) == 4 + 2 * 4
    for row in found:
        settings = {
            "dataset": tmp_path / "digits.safetensors",
            "base": 6,
            "ways": 2,
            "draw": "random",
            "shots": row["shots"],
        }
        options = {"ncm.shots": row["ncm.shots"]} if row["ncm.shots"] else {}
        expected = run(row["plugins"], seeds=row["seed"], options=options, **settings)["runs"][0]["final"]
        assert {key: float(row[key]) for key in FINAL_METRICS} == pytest.approx(expected, abs=1e-4)


def test_a_shared_classifier_is_fitted_once_and_finished_cells_never_again(fscil, grid, tmp_path):
    file = grid(
        '[run.set]\nw.log = "fits"\n[axes]\n'
        'plugins = ["w=mine.py:Watched", "np,w=mine.py:Watched"]\nw.temperature = [1, 2]'
    )
    arguments = ["grid", file, "--out", tmp_path / "out"]
    assert "4 cells: 0 done, 4 to run in 1 tasks, with 2 classifier fits" in fscil(*arguments, "--dry-run").out
    assert not (tmp_path / "out").exists()
    assert [fscil(*arguments).code for _ in range(2)] == [0, 0]
    assert (tmp_path / "fits").read_text() == "fit\n"
    write_features(tmp_path / "digits.safetensors", train_features=lambda x: x + 1)
    assert "0 done" in fscil(*arguments, "--dry-run").out


def test_a_backbone_is_trained_once_and_an_image_encoded_once(fscil, grid, folder, cache, tmp_path):
    file = grid(
        "[run.set]\nce.epochs = 1\nresnet20.size = 8\n[axes]\n"
        'plugins = ["resnet20,ce,np", "resnet20,ce,ncm"]\nshots = [1, 2]'
    )
    arguments = ["grid", file, "--dataset", folder, "--base", 4, "--draw", "fixed"]
    assert "resnet20: to train" in fscil(*arguments, "--dry-run").out
    log = fscil(*arguments, "--out", tmp_path / "out").err
    assert [line.split()[1] for line in log.splitlines() if line.startswith(("Training", "Encoding"))] == [
        "resnet20",
        "86",
        "2",
    ]
    assert "trained, 88 of 88 images cached" in fscil(*arguments, "--dry-run").out


def test_a_failing_cell_is_recorded_and_the_others_go_on(fscil, grid, tmp_path):
    file = grid('[axes]\nplugins = ["np,mine.py:Watched", "np"]\nWatched.fail = [true, false]')
    assert fscil("grid", file, "--out", tmp_path).code == 1
    assert [row["Watched.fail"] for row in read_csv(tmp_path / "results.csv")] == ["False", ""]
    (failure,) = read_csv(tmp_path / "failures.csv")
    assert "asked to fail" in failure["cause"]
    assert "Watched.fail=True" in (tmp_path / "report.html").read_text()


def test_the_axis_base_has_a_column_beside_the_figure_base(features, tmp_path, no_figures):
    rows = fscil_plugins.grid(
        {"run": {"dataset": features, "ways": 2, "plugins": "np"}, "axes": {"base": [4, 6]}}, out=tmp_path
    )
    assert [row["base_classes"] for row in rows] == [4, 6]
    for cell, method in zip(read_csv(tmp_path / "results.csv"), read_csv(tmp_path / "summary.csv"), strict=True):
        assert [cell[name] for name in ("base", "novel", "forgetting")] == [
            method[name] for name in ("base", "novel", "forgetting")
        ]


@pytest.mark.parametrize(
    "text", ["[axes]\nln.session_lr = [0.1]", "ln.session_lr = 0.1", "[axes]\nln.session-lr = [0.1]"]
)
def test_an_option_is_the_same_with_hyphens(fscil, grid, tmp_path, text):
    file = grid(f'plugins = "ln"\nln.steps = 1\nln.session_steps = 1\n{text}')
    assert fscil("grid", file, "--out", tmp_path / "out", "--set", "ln.session-lr=0.5").code == 0
    (cell,) = (tmp_path / "out/cells").iterdir()
    assert json.loads(cell.read_text())["config"]["members"][0]["options"]["session_lr"] == 0.5
