"""A grid survives kills, and gives the same results on Ray."""

import subprocess
import sys

import pytest

from helpers import own_process, read_csv

DYING = """[run.set]
ln.steps = 40
ln.session_steps = 10
w.log = "fits"
w.die_at = 3
[axes]
plugins = ["ln,w=mine.py:Watched"]
seed = [0, 1, 2, 3]
"""


@pytest.mark.slow
def test_a_killed_grid_resumes_to_the_same_results(fscil, grid, tmp_path):
    assert own_process("grid", grid(DYING), "--out", tmp_path / "killed").code == -9
    whole, cut = (tmp_path / "killed/cells").glob("*.json")
    cut.write_text(whole.read_text()[:100])
    assert "1 done, 3 to run" in fscil("grid", grid(DYING), "--out", tmp_path / "killed").err
    fscil("grid", grid(DYING), "--out", tmp_path / "unbroken")
    assert (tmp_path / "killed/results.csv").read_text() == (tmp_path / "unbroken/results.csv").read_text()


@pytest.mark.slow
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


NOTES_ITS_PROCESS = """
import os
from pathlib import Path
from fscil_builtin.classifiers.proto import Prototypes
from fscil_plugins import hookimpl, option

class Noting(Prototypes):
    folder: Path = option(Path(), "Where to note the process.", output=True)

    @hookimpl
    def after_base(self, session):
        (self.folder / f"{os.getpid()}.process").touch()
        super().after_base(session)
"""


@pytest.mark.slow
def test_an_existing_cluster_runs_a_grid_and_a_worker_on_its_gpu_ends_with_its_task(grid, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    (tmp_path / "noting.py").write_text(NOTES_ITS_PROCESS)
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        file = grid('[run.set]\nn.folder = "."\n[axes]\nplugins = ["n=noting.py:Noting"]\nseed = [0, 1]')
        done = own_process("grid", file, "--out", tmp_path, "--executor", "ray", "--address", address, timeout=300)
    assert done.code == 0, done.err
    assert len(read_csv(tmp_path / "results.csv")) == 2
    assert len(list(tmp_path.glob("*.process"))) == 2
