import csv
import shutil
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fscil_registry as registry
from fscil_plugins import run
from fscil_plugins._grid.spec import read_grid
from fscil_plugins._job import composition_of
from fscil_plugins._metrics import FINAL
from fscil_plugins._report import build
from helpers import REPOSITORY, own_process, write_features

RUN = '[run]\ndataset = "digits.safetensors"\nbase = 6\nways = 2\ndraw = "random"\n'


@pytest.fixture
def grid(tmp_path, monkeypatch):
    """Writes a grid file beside its data and plugins."""
    monkeypatch.setattr(build, "_MOST_DRAWN", 0)
    write_features(tmp_path / "digits.safetensors")
    shutil.copyfile(REPOSITORY / "tests/files/plugins.py", tmp_path / "mine.py")

    def write(text):
        (tmp_path / "grid.toml").write_text(RUN + text)
        return tmp_path / "grid.toml"

    return write


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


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
    found = rows(tmp_path / "out/results.csv")
    assert list(found[0]) == ["plugins", "shots", "ncm.shots", "seed", *FINAL]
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
        assert {key: float(row[key]) for key in FINAL} == pytest.approx(expected, abs=1e-4)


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
    assert [row["Watched.fail"] for row in rows(tmp_path / "results.csv")] == ["False", ""]
    (failure,) = rows(tmp_path / "failures.csv")
    assert "asked to fail" in failure["cause"]
    assert "Watched.fail=True" in (tmp_path / "report.html").read_text()


DYING = """[run.set]
ln.steps = 40
ln.session_steps = 10
w.log = "fits"
w.die_at = 3
[axes]
plugins = ["ln,w=mine.py:Watched"]
seed = [0, 1, 2, 3]
"""


def test_a_killed_grid_resumes_to_the_same_results(fscil, grid, tmp_path):
    assert own_process("grid", grid(DYING), "--out", tmp_path / "killed").code == -9
    whole, cut = (tmp_path / "killed/cells").glob("*.json")
    cut.write_text(whole.read_text()[:100])
    assert "1 done, 3 to run" in fscil("grid", grid(DYING), "--out", tmp_path / "killed").err
    fscil("grid", grid(DYING), "--out", tmp_path / "unbroken")
    assert (tmp_path / "killed/results.csv").read_text() == (tmp_path / "unbroken/results.csv").read_text()


def test_ray_gives_the_local_results_although_a_worker_is_killed(fscil, grid, tmp_path):
    done = own_process("grid", grid(DYING), "--out", tmp_path / "ray", "--executor", "ray", timeout=300)
    assert done.code == 0, done.err
    assert len((tmp_path / "fits").read_text().split()) == 5
    fscil("grid", grid(DYING), "--out", tmp_path / "local")
    assert (tmp_path / "ray/results.csv").read_text() == (tmp_path / "local/results.csv").read_text()


CLUSTER = """
import sys
from fscil_plugins._grid.on_ray import private_ray
with private_ray() as ray:
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


def test_an_existing_cluster_runs_a_grid(grid, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        file = grid('[axes]\nplugins = ["np", "ncm"]')
        done = own_process("grid", file, "--out", tmp_path, "--executor", "ray", "--address", address, timeout=300)
    assert done.code == 0, done.err
    assert len(rows(tmp_path / "results.csv")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[axes]\nseed = {list(range(101))}\nshots = {list(range(1, 101))}", "10,100 cells, and the limit is 10,000"),
        ('[axes]\nplugins = ["np", "nmc"]', "In the cell plugins=nmc"),
        ("[axes]\nshots = [5, 500]", "too few training images"),
        ("[axes]\nshot = [1]", "Did you mean 'shots'?"),
        ("[axes]\nshots = 5", "must be a list"),
        ('[axes]\nshots = [5, "5"]', "a value twice"),
        ("[axes]\nways = [1, 2]", "both under [run] and an axis"),
        ('[axes]\n"nmc.shots" = [1]', "in no cell. Did you mean 'ncm'?"),
        ("[axis]\nshots = [1]", "Did you mean 'axes'?"),
        ("[axes]\nshots = [1]\n[[exclude]]\nshots = 2", "on no axis"),
        ("[axes]\nshots = [1]\n[[exclude]]\nshots = 1", "leave no cell"),
        ("[published]\nln = 5", "[published.DATASET]"),
    ],
)
def test_faulty_grids_are_refused_before_any_cell_runs(fscil, grid, tmp_path, text, message):
    assert fscil("grid", grid(text), "--out", tmp_path / "out").refused(message)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("study", [entry.name for entry in registry.entries(["study"])])
def test_every_cell_of_a_shipped_study_composes(study):
    spec, used = read_grid(study, {}), set()
    for point in spec.points():
        used |= {member.alias for member in composition_of(spec.settings(point), images=True, strict=False).members}
    assert {key.rpartition(".")[0] for key in spec.run["set"]} <= used
    labels = {*spec.axes.get("preset", ()), *spec.axes.get("classifiers", ())}
    assert all(rows.keys() <= labels for rows in spec.published.values())


def test_a_study_runs_on_features_with_its_published_figures_apart(fscil, features, tmp_path):
    quick = ["--set", "ln.steps=20", "--set", "ln.session_steps=5", "--set", "gat.episodes=2"]
    data = ["--dataset", features, "--protocol", "cub200", "--base", 6, "--ways", 2]
    assert fscil("grid", "base-bias-modules", *data, *quick, "--out", tmp_path).code == 0
    assert len(rows(tmp_path / "results.csv")) == 7
    assert "| published session_avg |" in (tmp_path / "tables.md").read_text()
    assert "| 79.54 | 63.77 | 15.77 | 65.20 |" in (tmp_path / "tables.md").read_text()


def test_tensorboard_gets_each_sessions_metrics(features, tmp_path):
    result = run("np,tensorboard", dataset=features, base=6, ways=2, options={"tensorboard.folder": tmp_path})
    events = EventAccumulator(str(next(tmp_path.glob("*/seed0")))).Reload().Scalars("sessions/accuracy")
    assert [event.value for event in events] == pytest.approx([s["accuracy"] for s in result["runs"][0]["sessions"]])
