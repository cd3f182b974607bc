import pytest
import torch
from safetensors.torch import save_file

import fscil_registry as registry
import internals
from fscil_plugins._grid.grid_file import read_grid
from helpers import read_csv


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
@pytest.mark.slow
def test_every_cell_of_a_shipped_study_composes(study):
    grid = read_grid(study, {})
    aliases = set()
    for point in grid.points():
        aliases |= {member.alias for member in internals.composition_of(grid.settings_at(point)).members}
    assert {key.rpartition(".")[0] for key in grid.option_keys} <= aliases
    labels = {*grid.axes.get("preset", ()), *grid.axes.get("classifiers", ())}
    for rows in grid.published.values():
        assert rows["source"]
        assert rows.keys() - {"source"} <= labels


@pytest.mark.slow
def test_a_study_runs_on_features_with_its_published_figures_apart(fscil, features, tmp_path, no_figures):
    quick = ["--set", "ln.steps=20", "--set", "ln.session_steps=5", "--set", "gat.episodes=2"]
    data = ["--dataset", features, "--protocol", "cub200", "--base", 6, "--ways", 2]
    assert fscil("grid", "base-bias-modules", *data, *quick, "--out", tmp_path).code == 0
    assert len(read_csv(tmp_path / "results.csv")) == 7
    assert "published rows are for base=100, ways=10" in (tmp_path / "tables.md").read_text()

    labels = torch.arange(200).repeat(5)
    parts = {"features": torch.randn(len(labels), 4), "labels": labels}
    tensors = {
        f"{split}.{name}": one + (split == "test") * (name == "features")
        for split in ("train", "test")
        for name, one in parts.items()
    }
    save_file(tensors, birds := tmp_path / "birds.safetensors")
    assert fscil("grid", "base-bias-modules", "--dataset", birds, *data[2:4], *quick, "--out", tmp_path).code == 0
    assert "| ln,ncm (published) | 79.54 | 63.77 | 15.77 | 65.20 |" in (tmp_path / "tables.md").read_text()
    assert "| published session_avg |" in (tmp_path / "tables.md").read_text()
    assert "| method | ln | gat | ncm | birds base |" in (tmp_path / "tables.md").read_text()


@pytest.mark.parametrize("choice", ['[run]\nplugins = "np"\n[axes]', '[axes]\nplugins = ["np", "ncm"]'])
def test_a_preset_as_a_flag_replaces_the_files_plugins(choice, tmp_path):
    (file := tmp_path / "grid.toml").write_text(f"{choice}\nshots = [1, 2]")
    grid = read_grid(str(file), {"preset": "frozen"})
    settings = [grid.settings_at(point) for point in grid.points()]
    assert [(one.preset, one.plugins, one.shots) for one in settings] == [("frozen", None, 1), ("frozen", None, 2)]
