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
import ray, torch
from fscil_builtin.classifiers.proto import Prototypes
from fscil_plugins import Backbone, Preprocessing, Weights, hookimpl, option

class Flat(Backbone):
    def describe(self):
        return Weights(source="pixels", dimensions=192, preprocessing=Preprocessing(size=8, resize=8))

    def build(self, weights, size):
        return torch.nn.Flatten()

class Noting(Prototypes):
    folder: Path = option(Path(), "Where to note the process.", output=True)

    @hookimpl
    def after_base(self, session):
        (self.folder / f"{os.getpid()}.process").write_text(str(len(ray.get_gpu_ids())))
        super().after_base(session)
"""


@pytest.mark.slow
def test_a_cluster_keeps_its_gpu_for_networks_and_a_worker_on_it_ends_with_its_task(
    grid, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    (tmp_path / "noting.py").write_text(NOTES_ITS_PROCESS)
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

    def workers_of(name, plugins, *flags):
        """Run two seeds, and return the number of GPUs that each worker had."""
        (tmp_path / name).mkdir()
        file = grid(f'[run.set]\nn.folder = "{name}"\n[axes]\nplugins = ["{plugins}"]\nseed = [0, 1]')
        flags = ["--out", tmp_path / f"{name} out", "--executor", "ray", "--address", address, *flags]
        done = own_process("grid", file, *flags, timeout=300)
        assert done.code == 0, done.err
        assert done.err.count("A node is computing on") == 1
        assert len(read_csv(tmp_path / f"{name} out/results.csv")) == 2
        return [int(note.read_text()) for note in (tmp_path / name).iterdir()]

    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        assert not any(workers_of("features", "n=noting.py:Noting"))
        on_images = ["--dataset", folder, "--base", 4]
        assert workers_of("images", "noting.py:Flat,n=noting.py:Noting", *on_images) == [1, 1]


ON_ONE_CORE = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from fscil_plugins._grid.on_ray import private_ray
with private_ray() as ray:
    print(ray.cluster_resources()["CPU"])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it sets an affinity")
def test_ray_has_only_the_cores_that_the_process_may_use():
    assert own_process(command=[sys.executable, "-c", ON_ONE_CORE], timeout=300).out.split()[-1] == "1.0"
