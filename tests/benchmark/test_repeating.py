"""An output folder keeps what made it, and a result runs again."""

import json
import shutil

import pytest
import torch

from helpers import REPOSITORY, runs_of, write_features

pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_result_runs_again_with_the_source_that_made_it(fscil, lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    command = "run --plugins net.py:Net,mine=head.py:Head --dataset data --base 3 --ways 1 --shots 2 --draw random"
    first = fscil(*command.split(), "--seeds", "3,4", "--set", "mine.temperature=2", "--out", "out", "--json").json
    made_with = lab.folder / "out/made-with"
    assert (made_with / "command.txt").read_text().startswith(f"fscil {command} --seeds 3,4")
    assert f"torch=={torch.__version__.partition('+')[0]}" in (made_with / "requirements.txt").read_text()

    lab.set("norms.py", "POWER", 3)
    (lab.folder / "net.py").unlink()
    again = fscil("run", "--config", "out/result.json", "--json")
    assert (again.json["config"]["key"], runs_of(again.json)) == (first["config"]["key"], runs_of(first))
    assert "differs" not in again.err
    assert "shots has changed from 2 to 1" in fscil("run", "--config", "out/result.json", "--shots", 1).err
    assert fscil("run", "--config", "out/result.json", "--out", "out").code == 0
    assert (made_with / "plugins/net.py").is_file()


def test_flags_replace_a_results_plugins_with_their_options(fscil, features, tmp_path):
    fscil(
        "run",
        "--plugins",
        "teen,np",
        "--set",
        "teen.alpha=0.3",
        "--dataset",
        features,
        "--base",
        6,
        "--ways",
        2,
        "--out",
        tmp_path,
    )
    again = fscil("run", "--config", tmp_path / "result.json", "--plugins", "teen", "--seeds", 3, "--json")
    assert again.json["config"]["members"][0]["options"]["alpha"] == 0.3
    assert "the seeds have changed" in again.err


@pytest.mark.parametrize("flags", [[], ["--validate"], ["--sessions", 1]])
def test_a_tuned_cell_runs_again_to_its_figures(fscil, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    write_features(tmp_path / "digits.safetensors")
    text = '# Mine\n[run]\nplugins = "teen"\ndataset = "digits.safetensors"\nbase = 6\nways = 2\n'
    text += "[tune]\nteen.alpha = [0.1, 0.2]"
    (tmp_path / "grid.toml").write_text(text)
    assert fscil("grid", "grid.toml", "--out", "out", *flags).code == 0
    assert (tmp_path / "out/made-with/grid.toml").read_text() == text
    (cell,) = (tmp_path / "out/cells").glob("*.json")
    again = fscil("run", "--config", cell, "--json")
    assert again.json["runs"][0]["final"] == json.loads(cell.read_text())["runs"][0]["final"]
    assert "differs" not in again.err


def test_a_result_of_the_first_release_runs_again(fscil, features, tmp_path):
    file = shutil.copy(REPOSITORY / "tests/files/format-1-result.json", tmp_path)
    old = json.loads((REPOSITORY / "tests/files/format-1-result.json").read_text())
    again = fscil("run", "--config", file, "--dataset", features, "--json").json
    assert [run["session_accuracy"] for run in again["runs"]] == [run["session_accuracy"] for run in old["runs"]]


def test_json_that_is_no_result_is_refused(fscil, tmp_path):
    (tmp_path / "settings.json").write_text('{"plugins": "np"}')
    assert fscil("run", "--config", tmp_path / "settings.json").refused("settings.json")
