"""The script that runs the headline experiments."""

import json
import sys
import tomllib

import pytest

from fscil_plugins._benchmark.shared_work import selection_of
from fscil_plugins._common.settings import Settings
from fscil_plugins._plugins.composition import compose
from fscil_plugins._results.metrics import FINAL_METRICS
from helpers import REPOSITORY, own_process

SCRIPT = REPOSITORY / "benchmarks/headline.py"

EXPERIMENTS = """
[[experiment]]
name = "broken"
run = { plugins = "resnet20,np" }
published.digits = {}

[[experiment]]
name = "short"
run = { plugins = "resnet20,ce,np", base_shots = 4, set = { "resnet20.size" = 8, "ce.epochs" = 1 } }
published.digits = { last = 50 }

[[experiment]]
name = "endless"
run = { plugins = "resnet20,ce,np", base_shots = 4, set = { "resnet20.size" = 8, "ce.epochs" = 1_000_000 } }
published.digits = {}

[[experiment]]
name = "later"
run = { plugins = "resnet20,ce,teen" }
published.digits = { average = 60 }
"""


def test_every_experiment_has_sound_settings_and_figures():
    for entry in tomllib.loads(SCRIPT.with_suffix(".toml").read_text())["experiment"]:
        for dataset, published in entry["published"].items():
            settings = Settings(**entry["run"], dataset=dataset)
            assert compose(selection_of(settings, on_images=True), settings.set, on_images=True).classifiers
            assert set(published) <= set(FINAL_METRICS)


@pytest.mark.slow
def test_it_goes_past_a_failure_keeps_its_budget_and_goes_on_next_time(tmp_path, cache):
    (tmp_path / "experiments.toml").write_text(EXPERIMENTS)

    def headline(*arguments):
        flags = ["--device", "cpu", "--experiments", tmp_path / "experiments.toml", "--out", tmp_path]
        ran = own_process(*arguments, *flags, command=[sys.executable, SCRIPT], timeout=300)
        return ran, [" ".join(line.split()) for line in ran.out.splitlines()[2:]]

    ran, rows = headline("--download")
    assert [row.split()[-1] for row in rows if row[-1] != "-"] == ["failed", "ready", "ready", "ready"]

    ran, rows = headline("broken", "short")
    assert ran.code == 1
    assert "has random weights" in ran.err
    last = json.loads((tmp_path / "short-digits/result.json").read_text())["summary"]["last"]["mean"]
    finished = f"short digits last {last:.2f} 50.00 {last - 50:+.2f} finished on cpu, in fp32"
    assert rows[-1] == finished

    ran, rows = headline("short", "endless", "later", "--minutes", 0.1)
    assert (ran.code, rows[0]) == (0, finished)
    assert "Running short" not in ran.err
    assert rows[1].endswith("stopped, and will resume")
    assert rows[-1] == "later digits average - 60.00 - not reached"
