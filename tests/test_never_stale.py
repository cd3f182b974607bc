"""After any edits and runs, the caches and a grid's folder give what an empty machine gives."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fscil_plugins import run
from fscil_plugins._common.environment import environment
from fscil_plugins._grid.execute import run_grid
from fscil_plugins._grid.executor import Executor
from fscil_plugins._grid.grid_file import read_grid
from helpers import digit_images, runs_of
from lab import Lab

FROZEN = ("net.py:Net", "head.py:Head")
TRAINED = ("net.py:Net", "shift.py:Shift", "head.py:Head")
CONSTANTS = {
    "WIDTH": "net.py",
    "SIDE": "deep/sizes.py",
    "STRETCH": "shift.py",
    "BIAS": "table.txt",
    "GAIN": "head.py",
    "POWER": "norms.py",
}
IMAGES = {"base image": "train/0/000.png", "shots": "train/3/00[012].png", "test image": "test/0/004.png"}

EDIT = st.tuples(st.sampled_from([*CONSTANTS, *IMAGES, "temperature", "seed"]), st.integers(1, 3))


class Researcher:
    """Edits a lab, and runs a frozen and a trained composition in it."""

    def __init__(self, lab):
        self.lab = lab
        self.chosen = {"temperature": 1, "seed": 0}

    def edit(self, name, value):
        if name in CONSTANTS:
            self.lab.set(CONSTANTS[name], name, value)
        elif name in IMAGES:
            for file in (self.lab.folder / "data").glob(IMAGES[name]):
                digit_images(7 + list(IMAGES).index(name), value, value + 1)[0].save(file)
        else:
            self.chosen[name] = value

    def options(self):
        return {"Shift.temperature": self.chosen["temperature"], "Shift.table": str(self.lab.folder / "table.txt")}

    def single_runs(self):
        shared = self.lab.settings | {"seeds": self.chosen["seed"], "draw": "random"}
        frozen = run(self.lab.plugins(*FROZEN), **shared)
        trained = run(self.lab.plugins(*TRAINED), options=self.options(), **shared)
        return runs_of(frozen) + runs_of(trained)

    def grid_runs(self):
        self.lab.write("grid.toml", f"[axes]\nplugins = {[','.join(FROZEN), ','.join(TRAINED)]}")
        flags = self.lab.settings | {"seeds": self.chosen["seed"], "draw": "random", "set": self.options()}
        out = self.lab.folder / "out"
        run_grid(read_grid(str(self.lab.folder / "grid.toml"), flags), out, Executor("local", None))
        cells = json.loads((out / "grid.json").read_text())["cells"]
        return [runs_of(json.loads((out / cell["file"]).read_text()))[0] for cell in cells]

    def runs_on_an_empty_machine(self, folder):
        """The files are copied too, so that nothing which this process has imported can serve."""
        elsewhere = Researcher(Lab(folder / "lab"))
        shutil.copytree(self.lab.folder, elsewhere.lab.folder, dirs_exist_ok=True)
        elsewhere.chosen = self.chosen
        with environment(FSCIL_CACHE=str(folder / "cache")):
            return elsewhere.single_runs()


@pytest.mark.slow
@pytest.mark.usefixtures("no_figures")
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(EDIT, min_size=1, max_size=2), min_size=1, max_size=4))
def test_a_warm_cache_gives_the_results_of_an_empty_one(edits_between_runs):
    with tempfile.TemporaryDirectory() as folder, environment(FSCIL_CACHE=f"{folder}/cache"):
        researcher = Researcher(Lab(Path(folder, "lab")))
        researcher.grid_runs()
        for number, edits in enumerate(edits_between_runs):
            for edit in edits:
                researcher.edit(*edit)
            expected = researcher.runs_on_an_empty_machine(Path(folder, f"empty {number}"))
            assert researcher.grid_runs() == expected
            assert researcher.single_runs() == expected


@pytest.mark.parametrize("name", [*CONSTANTS, *IMAGES, "temperature", "seed"])
def test_each_edit_alone_changes_the_results_of_a_grid(name, lab, no_figures):
    researcher = Researcher(lab)
    before = researcher.grid_runs()
    researcher.edit(name, 3)
    assert researcher.grid_runs()[1]["diagnostics"] != before[1]["diagnostics"]
