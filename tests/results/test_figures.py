"""What the figures draw is what the results hold."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from fscil_plugins import grid, run
from fscil_plugins._results.collect import collect
from fscil_plugins._results.figures import comparisons, saving, sweeps
from helpers import write_features


@pytest.fixture
def report_of(features, tmp_path):
    """A function that runs a grid's tables, and returns its rows and its report."""

    def make(axes, **tables):
        settings = {"dataset": str(features), "base": 6, "ways": 2, "draw": "random"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(saving, "_planned", lambda report: ())
            rows = grid(
                {"run": {k: v for k, v in settings.items() if k not in axes}, "axes": axes, **tables},
                out=tmp_path / "out",
            )
        return rows, collect(tmp_path / "out")

    return make


def test_the_first_figure_has_the_measured_and_the_published_curve(report_of):
    (row,), report = report_of({"plugins": ["np"]}, published={"digits": {"Old": {"sessions": [90, 80, 70]}}})
    name, _, _, draw = next(saving._planned(report))
    assert (name, draw.func) == ("1-overall", comparisons.overall)
    ours, theirs = [list(line.get_ydata()) for line in draw().axes[0].lines if len(line.get_ydata())]
    assert ours[-1] == pytest.approx(row["last"]) and theirs == [90, 80, 70]


def test_a_sweep_keeps_two_data_sets_apart_and_has_error_bars(report_of, features, tmp_path):
    roots = write_features(tmp_path / "roots.safetensors", train_features=torch.sqrt, test_features=torch.sqrt)
    axes = {"plugins": ["np"], "dataset": [str(features), str(roots)], "shots": [1, 5], "seed": [0, 1]}
    rows, report = report_of(axes, report={"metrics": ["novel"], "spread": "std"})
    (panel,) = sweeps.sweep(report, "shots").axes
    figures = np.reshape([row["novel"] for row in rows], (2, 2, 2))
    assert np.allclose([line.get_ydata() for line in panel.lines], figures.mean(2), atol=1e-3)
    lengths = [[top - bottom for (_, bottom), (_, top) in bars.get_segments()] for bars in panel.collections]
    assert np.allclose(lengths, 2 * figures.std(2, ddof=1), atol=1e-3)


def test_a_heat_map_has_each_pair_of_options_in_its_place(report_of):
    rows, report = report_of({"plugins": ["teen"], "teen.alpha": [1, 0.1, 0.5], "teen.temperature": [1, 32]})
    ((section, pair, methods),) = sweeps.crossed_options(report)
    by_options = {(row["teen.alpha"], row["teen.temperature"]): row["last"] for row in rows}
    expected = [[by_options[alpha, other] for other in (1, 32)] for alpha in (0.1, 0.5, 1)]
    assert np.allclose(sweeps.heat_map(report, section, pair, methods).axes[0].images[0].get_array(), expected)


def test_a_thirteenth_curve_is_named(report_of):
    _, report = report_of({"plugins": [f"m{number}=np" for number in range(1, 14)]})
    assert saving.notes_on_figures(report) == ["A figure has at most 12 curves, so these methods have none: m13."]


def test_the_map_of_features_is_their_principal_components(features):
    found = run("np", dataset=features, base=6, ways=2)["runs"][0]["feature_map"]
    stored = load_file(features)
    rows, points = [], []
    for one in found["classes"]:
        rows += [*stored["test.features"][stored["test.labels"] == one["label"]]]
        rows += [*stored["train.features"][stored["train.labels"] == one["label"]][: len(one["shots"])]]
        points += one["queries"] + one["shots"]
    assert [len(one["shots"]) for one in found["classes"]] == [0, 0, 0, 5, 5, 5]
    assert np.allclose(np.abs(points), np.abs(PCA(2).fit_transform(normalize(np.stack(rows)))), atol=1e-3)
