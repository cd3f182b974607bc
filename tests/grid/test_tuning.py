"""A grid's `[tune]` chooses options on validation."""

import json

import pytest

from fscil_plugins import run
from helpers import own_process, read_csv

ALPHAS = [0.1, 0.5, 0.9]
TEEN = f'[axes]\nplugins = ["teen", "np"]\nseed = [0, 1, 2]\n[tune]\n"teen.alpha" = {ALPHAS}\n'

# Its scores are right for `good` alone, so that the winner is known.
DIAL = """
import os
from helpers import Nearest
from fscil_plugins import option
class Dial(Nearest):
    value: float = option(1, "The value.", least=0)
    good: tuple[float, ...] = option((1,), "The values that work.")
    def predict(self, queries):
        if "STOP" in os.environ:
            raise KeyboardInterrupt
        if self.value == 13:
            raise RuntimeError("unlucky")
        return super().predict(queries) * (1 if self.value in self.good else -1)
"""


@pytest.fixture
def dial(grid, tmp_path):
    (tmp_path / "dial.py").write_text(DIAL)

    def write(values, good):
        return grid(f'plugins = "dial.py:Dial"\nDial.good = {good}\n[tune]\nby = "last"\nDial.value = {values}')

    return write


@pytest.mark.parametrize(("by", "choose"), [("harmonic", max), ("drop", min), ("ece", min)])
def test_each_cell_tests_the_option_that_validates_best(fscil, grid, tmp_path, by, choose):
    assert fscil("grid", grid(f'{TEEN}by = "{by}"'), "--metrics", "ece", "--out", tmp_path).code == 0
    rows = read_csv(tmp_path / "results.csv")
    settings = {"dataset": tmp_path / "digits.safetensors", "base": 6, "ways": 2, "draw": "random", "metrics": "ece"}

    def figure(name, seed, alpha, validate):
        result = run("teen", options={"teen.alpha": alpha}, seeds=[seed], validate=validate, **settings)
        return result["runs"][0]["final"][name]

    for seed, row in enumerate(rows[:3]):
        best = choose(ALPHAS, key=lambda alpha, seed=seed: figure(by, seed, alpha, validate=True))
        assert float(row["teen.alpha"]) == best
        assert float(row["ece"]) == pytest.approx(figure("ece", seed, best, validate=False), abs=1e-4)
    assert [row["teen.alpha"] for row in rows[3:]] == [""] * 3
    assert [(row["method"], row["runs"]) for row in read_csv(tmp_path / "summary.csv")] == [("teen", "3"), ("np", "3")]
    tried = read_csv(tmp_path / "tuning.csv")
    assert [row["options"] for row in tried] == [f"teen.alpha={alpha}" for alpha in ALPHAS]
    assert sum(int(row["chosen"]) for row in tried) == 3
    mean = sum(figure(by, seed, ALPHAS[0], validate=True) for seed in range(3)) / 3
    assert float(tried[0]["validation"]) == pytest.approx(mean, abs=1e-4)


def test_seeds_that_choose_differently_stay_in_one_row(fscil, grid, tmp_path):
    fscil("grid", grid(TEEN.replace("0, 1, 2", "0, 1, 2, 3, 4, 5")), "--out", tmp_path)
    assert len({row["teen.alpha"] for row in read_csv(tmp_path / "results.csv")[:6]}) > 1
    assert [row["runs"] for row in read_csv(tmp_path / "summary.csv")] == ["6", "6"]


def test_only_the_winner_is_tested_or_observed(fscil, grid, tmp_path):
    (tmp_path / "spy.py").write_text(
        "from fscil_plugins import Observer\nclass Spy(Observer):\n"
        "    def on_result(self, result):\n"
        "        print('SAW', result['config']['validate'], *result['runs'][0].get('tuned', ''))"
    )
    ran = fscil("grid", grid(f'plugins = "teen,spy.py:Spy"\n[tune]\nteen.alpha = {ALPHAS}'), "--out", tmp_path)
    assert [line for line in ran.out.splitlines() if "SAW" in line] == ["SAW False teen.alpha"]
    trials = [json.loads(file.read_text())["config"]["validate"] for file in (tmp_path / "trials").iterdir()]
    assert trials == [True] * 3


@pytest.mark.parametrize(
    ("values", "good", "warns"),
    [
        ([1, 2, 3], [3], True),
        ([2, 1, 3], [1], True),
        ([2, 1, 3], [2], False),
        ([0, 1], [0], False),
        ([1, 2, 3], [1, 2], False),
    ],
)
def test_a_winner_at_an_edge_gets_a_warning_unless_nothing_better_lies_beyond(
    fscil, dial, tmp_path, values, good, warns
):
    ran = fscil("grid", dial(values, good), "--out", tmp_path)
    assert float(read_csv(tmp_path / "results.csv")[0]["Dial.value"]) == good[0]
    for text in (ran.out, *((tmp_path / name).read_text() for name in ("report.html", "tables.md", "tables.tex"))):
        assert ("at the edge of its list" in text) == warns


def test_a_failed_trial_is_left_out_and_a_cell_without_trials_fails(fscil, dial, tmp_path):
    ran = fscil("grid", dial([13, 1], [1]), "--out", tmp_path)
    assert (ran.code, "unlucky" in ran.err) == (0, True)
    assert "These trials failed on validation" in (tmp_path / "tables.md").read_text()
    assert fscil("grid", dial([13], [1]), "--out", tmp_path).code == 1
    assert "Every trial on validation failed" in read_csv(tmp_path / "failures.csv")[0]["cause"]
    assert not (tmp_path / "report.html").exists()


def test_a_longer_list_runs_only_the_new_trials_and_a_flag_replaces_the_list(fscil, grid, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "task 1, after 3 trials" in fscil("grid", grid(TEEN), *out, "--dry-run").out
    fscil("grid", grid(TEEN), *out)
    assert "6 cells: 6 done" in fscil("grid", grid(TEEN), *out, "--dry-run").out
    log = fscil("grid", grid(TEEN.replace("0.9", "0.9, 0.95")), *out).err
    assert "12 trials: 9 done, 3 to run" in log
    assert "3 cells run again" in log and "[tune] has changed" in log
    assert "trials" not in fscil("grid", grid(TEEN), *out, "--set", "teen.alpha=0.3").err
    assert not (tmp_path / "out/tuning.csv").exists()


def test_trials_share_networks_and_features_also_when_fresh(fscil, lab, no_figures):
    plugins = 'plugins = "net.py:Net,shift.py:Shift,teen"'
    sizes = 'base = 3\nways = 1\nshots = 2\ndraw = "random"\nseeds = [0, 1]\ntrain_seed = 0'
    lab.write("grid.toml", f'[run]\ndataset = "data"\n{sizes}\n{plugins}\n[tune]\nteen.alpha = {ALPHAS}')
    for flags in ([], ["--fresh"]):
        log = fscil("grid", lab.folder / "grid.toml", "--out", lab.folder / "out", *flags).err
        assert "6 trials: 0 done" in log and "2 cells: 0 done" in log
        assert log.count("Training") == 2  # One network for validation, and one for the test.


DYING = """plugins = "w=mine.py:Watched,teen"
w.log = "fits"
w.die_at = 2
seeds = [0, 1, 2]
[tune]
teen.alpha = [0.1, 0.5, 0.9]
"""


@pytest.mark.slow
def test_a_grid_that_is_killed_among_its_trials_resumes(fscil, grid, tmp_path):
    assert own_process("grid", grid(DYING), "--out", tmp_path / "killed").code == -9
    assert fscil("report", tmp_path / "killed").refused("holds no results")
    assert "9 trials: 3 done, 6 to run" in fscil("grid", grid(DYING), "--out", tmp_path / "killed").err
    fscil("grid", grid(DYING), "--out", tmp_path / "unbroken")
    assert (tmp_path / "killed/results.csv").read_text() == (tmp_path / "unbroken/results.csv").read_text()


def test_a_fresh_grid_that_is_stopped_among_its_trials_keeps_no_old_cell(fscil, dial, tmp_path, monkeypatch):
    arguments = ["grid", dial([1, 2], [1]), "--out", tmp_path / "out"]
    fscil(*arguments)
    monkeypatch.setenv("STOP", "1")
    assert fscil(*arguments, "--fresh").code != 0
    monkeypatch.delenv("STOP")
    log = fscil(*arguments).err
    assert "2 trials: 0 done" in log and "1 cells: 0 done" in log


@pytest.mark.slow
def test_ray_tunes_as_a_local_run_does(fscil, grid, tmp_path):
    done = own_process("grid", grid(DYING), "--out", tmp_path / "ray", "--executor", "ray", timeout=300)
    assert done.code == 0, done.err
    fscil("grid", grid(DYING), "--out", tmp_path / "local")
    for name in ("results.csv", "tuning.csv", "tables.tex"):
        assert (tmp_path / "ray" / name).read_text() == (tmp_path / "local" / name).read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tune]\nteen.alpha = 0.5", "needs a list"),
        ("[tune]\nteen.alpha = [0.5, 0.5]", "twice"),
        ('[tune]\nteen.alpha = [0.5, "0.5"]', "can't tell apart"),
        ("[tune]\nteen.alpha = [0.5, 7]", "at most 1"),
        ("[tune]\nteen.alfa = [0.5]", "Did you mean 'alpha'"),
        ("[tune]\ntean.alpha = [0.5]", "in no cell"),
        ("[tune]\nshots = [1, 5]", "'shots' is neither"),
        ('[tune]\nby = "last"', "no option to try"),
        ('[tune]\nby = "harmonik"\nteen.alpha = [0.5]', "Did you mean 'harmonic'"),
        ("teen.alpha = 0.1\n[tune]\nteen.alpha = [0.5]", "Keep one"),
        ('metrics = ["ece"]\n[tune]\nece.bins = [5, 10]', "no part of the method"),
        ("base_shots = 2\n[tune]\nteen.alpha = [0.5]", "Validation needs"),
        pytest.param(
            f"[tune]\nteen.alpha = {list(range(101))}\nteen.temperature = {list(range(100))}",
            "limit is 10,000",
            id="limit",
        ),
    ],
)
def test_a_faulty_table_is_named_before_any_work(fscil, grid, tmp_path, text, message):
    assert fscil("grid", grid(f'plugins = "teen"\n{text}'), "--out", tmp_path / "out").refused(message)
    assert not (tmp_path / "out").exists()


def test_of_trials_that_tie_the_first_is_both_run_and_reported(fscil, dial, tmp_path):
    assert fscil("grid", dial([1, 2, 3], [2, 3]), "--out", tmp_path / "out").code == 0
    (result,) = [json.loads(file.read_text()) for file in (tmp_path / "out/cells").iterdir()]
    assert result["config"]["members"][0]["options"]["value"] == result["runs"][0]["tuned"]["Dial.value"] == 2
