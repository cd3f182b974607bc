"""An installed data set's options are set as those of any plugin."""

import sys
from importlib import metadata

import pytest
import torch

import fscil_registry as registry
from fscil_plugins import Benchmark, Data, Dataset, FscilError, Item, option, run
from helpers import REPOSITORY, Pixels, digit_features, read_csv


class Blurred(Dataset):
    benchmark = Benchmark(base=2, ways=1, sessions=1)

    noise: float = option(0.0, "The deviation of the noise.", least=0)

    def load(self, root):
        pixels = torch.cat(list(digit_features(range(3)).values()))
        pixels += self.noise * torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0))
        images = (15 * pixels).clamp(0, 255).byte().view(-1, 8, 8).numpy()
        return Data(["0", "1", "2"], [Item(str(row), row // 30, images[row], test=row % 3 == 0) for row in range(90)])


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "blurred", sys.modules[__name__])
    entry = registry.Entry("dataset", metadata.EntryPoint("blurred", "blurred:Blurred", "fscil.datasets"))
    entries = (*registry.entries(), entry)
    monkeypatch.setattr(registry, "_installed", lambda: entries)


def test_a_run_takes_and_records_them():
    clean, noisy = (run([Pixels, "np"], dataset="blurred", options={"blurred.noise": noise}) for noise in (0, 30))
    assert noisy["config"]["dataset_options"] == {"noise": 30}
    assert noisy["summary"]["last"]["mean"] < clean["summary"]["last"]["mean"]
    with pytest.raises(FscilError, match="Did you mean 'noise'"):
        run([Pixels, "np"], dataset="blurred", options={"blurred.nois": 1})


def test_a_grid_has_a_section_for_each_value(fscil, tmp_path, no_figures):
    settings = f"dataset = 'blurred'\nplugins = '{REPOSITORY}/tests/files/format-1-plugins.py:Projected,np'"
    (tmp_path / "grid.toml").write_text(f"[run]\n{settings}\n[axes]\nblurred.noise = [0, 30]")
    assert fscil("grid", tmp_path / "grid.toml", "--out", tmp_path).code == 0
    clean, noisy = read_csv(tmp_path / "summary.csv")
    assert noisy["data"].endswith("blurred.noise=30.0")
    assert float(noisy["last"]) < float(clean["last"])


def test_the_data_commands_take_them(fscil, tmp_path):
    for command in (["check"], ["download"], ["export", "--out", tmp_path]):
        assert fscil("data", *command, "blurred", "--set", "blurred.noise=-1").refused("noise must be at least 0")
