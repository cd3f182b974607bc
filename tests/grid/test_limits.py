"""Cells are saved as they end, memory has one limit, and absurd input is refused."""

import weakref

import pytest
import torch

import fscil_plugins
from fscil_plugins import FscilError, learned, option, run
from fscil_plugins._grid import cells
from helpers import Nearest

SIZES = {"base": 6, "ways": 2}


class Swept(Nearest):
    value: int = option(0, "With -1, the process stops.")
    large: torch.Tensor = learned()

    def memory(self, classes, dimensions):
        return 10**9

    def after_base(self, session):
        super().after_base(session)
        if self.value == -1:
            raise KeyboardInterrupt
        self.large = torch.zeros(1)
        Swept.alive.add(self.large)
        Swept.most_alive.append(len(Swept.alive))


class Shared(Nearest):
    def after_base(self, session):
        super().after_base(session)
        Shared.fits.append(1)


@pytest.fixture
def sweep(features, tmp_path, no_figures):
    Swept.alive, Swept.most_alive, Shared.fits = weakref.WeakSet(), [], []

    def run_sweep(values, out="out"):
        tables = {"run": {"dataset": features, "plugins": [Swept, Shared], **SIZES}, "axes": {"Swept.value": values}}
        return fscil_plugins.grid(tables, out=tmp_path / out)

    return run_sweep


def test_a_stopped_sweep_beside_a_shared_head_keeps_its_finished_cells(sweep, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        sweep([1, 2, 3, -1])
    assert len(list((tmp_path / "out/cells").iterdir())) == 3


def test_a_sweep_holds_one_cells_heads_at_a_time_and_fits_the_shared_one_once(sweep):
    sweep([1, 2, 3])
    assert (Swept.most_alive, len(Shared.fits)) == ([1, 1, 1], 1)


def test_a_shared_head_is_fitted_again_if_its_logits_are_past_the_limit(sweep, monkeypatch):
    expected = sweep([1, 2, 3])
    monkeypatch.setenv("FSCIL_MEMORY_GB", "1.000015")
    assert sweep([1, 2, 3], "tight") == expected
    assert len(Shared.fits) == 1 + 3


@pytest.mark.parametrize(
    ("plugins", "options", "limit", "culprit"),
    [
        (["np", Swept], {}, "0.9", "'Swept'"),
        ("a=fecam,b=fecam", {}, "0.0005", "'a' and 'b'"),
        ("ln", {"ln.hidden": 10**9}, "4", "'ln'"),
        ("gat", {}, "0.0001", "'gat'"),
        ("np,top5", {}, "0.000015", "'np' and 'top5'"),
    ],
)
def test_the_memory_limit_holds_for_all_heads_and_metrics_together(
    features, monkeypatch, plugins, options, limit, culprit
):
    monkeypatch.setenv("FSCIL_MEMORY_GB", limit)
    with pytest.raises(FscilError, match=f"^{culprit} would need"):
        run(plugins, dataset=features, options=options, **SIZES)


def test_too_many_trials_are_refused_before_any_cell_is_prepared(fscil, grid, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "prepare", None)
    file = grid(
        f'plugins = "teen"\n[axes]\nseed = {list(range(1000))}\n[tune]\nteen.alpha = {[n / 11 for n in range(11)]}'
    )
    assert fscil("grid", file, "--out", tmp_path / "out").refused("11,000 trials")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "{b = " * 100 + "1" + "}" * 100,
        "a." * 400_000 + "a = 1",
        "[" + "a." * 50 + "a]",
    ],
    ids=["arrays", "tables", "key", "heading"],
)
def test_deeply_nested_toml_is_refused(fscil, tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    assert fscil("grid", tmp_path / "deep.toml", "--out", tmp_path / "out").refused("nested more than")
    assert fscil("run", "--config", tmp_path / "deep.toml").refused("nested more than")


def test_deeply_nested_json_is_refused(fscil, tmp_path):
    for name in ("result.json", "grid.json"):
        (tmp_path / name).write_text("[" * 100_000)
        assert fscil("report", tmp_path).refused(name)


def test_a_billion_seeds_are_refused(features, tmp_path):
    with pytest.raises(FscilError, match="past the limit"):
        run("np", dataset=features, seeds=range(10**9), **SIZES)
    with pytest.raises(FscilError, match="past the limit"):
        fscil_plugins.grid({"axes": {"seed": range(10**9)}}, out=tmp_path)
