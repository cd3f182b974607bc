"""`grid` and `report` in scripts and notebooks."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fscil_plugins as fscil
from helpers import Nearest, read_csv

NOTEBOOK = '''
import sys
from IPython.core.interactiveshell import InteractiveShell

HEAD = """
import torch, fscil_plugins as fscil
class Head(fscil.Classifier):
    power: float = fscil.option(2.0, "The norm.")
    means: torch.Tensor = fscil.learned()
    def after_base(self, session): self.means = session.class_means()
    def on_session(self, session): self.means = torch.cat([self.means, session.class_means()])
    def predict(self, queries): return -torch.cdist(queries.features, self.means, p=self.power)
"""
GRID = f"""
tables = dict(axes=dict(plugins=["np", Head]), tune=dict(Head=dict(power=[1, 2])))
rows = fscil.grid(tables, out="out", dataset={sys.argv[1]!r}, base=6, ways=2, executor={sys.argv[2]!r})
print("LAST", rows[1]["last"])
"""
shell = InteractiveShell()
for cell in (HEAD, GRID, GRID, HEAD.replace("-torch.cdist", "torch.cdist"), GRID):
    shell.run_cell(cell).raise_error()
'''


def tables(features, **more):
    return {"run": {"dataset": features, "base": 6, "ways": 2, "draw": "random", "seeds": range(2)}, **more}


def test_a_dict_with_classes_gives_rows_for_pandas(features, tmp_path, no_figures):
    class Local(Nearest):
        """It has no file of its own."""

    document = tables(
        features,
        axes={"plugins": ["teen", Local, [Local, "np"]]},
        tune={"teen.alpha": np.linspace(0.1, 0.9, 3)},
        report={"names": {Local: "Ours"}},
    )
    cells = pd.DataFrame(fscil.grid(document, out=tmp_path, baseline=Local, metrics=["top5"]))
    assert list(cells["plugins"]) == ["teen", "teen", "Local", "Local", "Local,np", "Local,np"]
    pd.testing.assert_frame_equal(cells, pd.read_csv(tmp_path / "results.csv"))
    assert {row["minus"] for row in read_csv(tmp_path / "differences.csv")} == {"Ours"}

    methods = pd.DataFrame(fscil.report(tmp_path, baseline="teen"))
    assert list(methods["method"]) == ["teen", "Ours", "Ours,np"]
    assert list(methods["top5"]) == pytest.approx(list(cells.groupby("plugins", sort=False)["top5"].mean()))


def test_a_file_names_the_classes_that_it_is_given(grid, tmp_path):
    file = grid('[axes]\nplugins = ["np", "near=Nearest"]')
    with pytest.raises(fscil.FscilError, match=r"1 cells failed, and 1 are finished.*asked to fail"):
        fscil.grid(file, out=tmp_path, plugins=[Nearest], options={"near.fail": True})
    assert len(read_csv(tmp_path / "summary.csv")) == 1
    assert len(fscil.grid(file, out=tmp_path, plugins=[Nearest])) == 2


def test_instances_and_namesakes_are_refused(features, tmp_path):
    with pytest.raises(fscil.FscilError, match="takes plugin classes"):
        fscil.grid(tables(features, axes={"plugins": [Nearest()]}), out=tmp_path)
    with pytest.raises(fscil.FscilError, match="Two different classes are named Nearest"):
        fscil.grid(tables(features, axes={"plugins": [Nearest, type("Nearest", (Nearest,), {})]}), out=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_a_notebooks_class_resumes_until_its_cell_is_edited(features, tmp_path, executor, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    command = [sys.executable, "-c", NOTEBOOK, str(features), executor]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    first, again, edited = (float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("LAST"))
    assert first == again > 50 > edited
    assert done.stderr.count("2 cells: 2 done, 0 to run") == 1
    assert "Since the grid started" not in done.stderr
