"""The per-session table, display names, published rows, and p-values."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from fscil_plugins import FscilError, report, run
from fscil_plugins._results.collect import collect
from fscil_plugins._results.figures import comparisons
from fscil_plugins._results.row_names import axes_text, display_name, find_baseline
from fscil_plugins._results.significance import holm
from helpers import read_csv, write_features

GRID = """[run]
dataset = "digits.safetensors"
base = 6
ways = 2
draw = "random"
seeds = [0, 1, 2, 3]
[axes]
plugins = ["proto", "M1=ncm", "np", "teen"]
[report]
baseline = "np"
names = { teen = "Ours & co" }
[published.digits]
source = "A table_1"
Old = { sessions = [90, 80, 73], source = "Its paper" }
np = { last = 50.5 }
Longer = { sessions = [90, 80, 70, 60] }
"""


@pytest.fixture
def paper(fscil, tmp_path, no_figures):
    """A function that runs the grid above into `tmp_path`."""
    write_features(tmp_path / "digits.safetensors")

    def run_grid(*flags, text=GRID):
        (tmp_path / "grid.toml").write_text(text)
        return fscil("grid", tmp_path / "grid.toml", "--out", tmp_path, *flags)

    return run_grid


def test_the_session_table_has_named_rows_in_order_and_then_published_ones(paper, tmp_path):
    assert paper().code == 0
    rows = read_csv(tmp_path / "sessions.csv")
    assert list(rows[0]) == ["method", "0", "1", "2", "average", "drop", "source"]
    assert [row["method"] for row in rows] == ["proto", "M1", "np", "Ours & co", "Old (published)", "np (published)"]
    assert list(rows[4].values())[1:] == ["90", "80", "73", "81.0", "17", "Its paper"]
    assert list(rows[5].values())[1:] == ["", "", "50.5", "", "", "A table_1"]

    runs = run("teen", dataset=tmp_path / "digits.safetensors", base=6, ways=2, draw="random", seeds=range(4))["runs"]
    means = np.mean([[session["accuracy"] for session in one["sessions"]] for one in runs], axis=0)
    expected = [*means, means.mean(), means[0] - means[-1]]
    assert [float(value) for value in list(rows[3].values())[1:6]] == pytest.approx(expected, abs=1e-4)

    markdown = (tmp_path / "tables.md").read_text()
    assert "| Old (published) | 90.00 | 80.00 | 73.00 | 81.00 | 17.00 |" in markdown
    assert "Source of Old: Its paper." in markdown
    assert "another number of sessions, and are left out: Longer." in markdown
    assert "\\midrule\nOld (published) & 90.00 & 80.00" in (tmp_path / "tables.tex").read_text()
    assert "Ours &amp; co" in (tmp_path / "report.html").read_text()
    assert [row["method"] for row in read_csv(tmp_path / "summary.csv")] == ["proto", "M1=ncm", "np", "Ours & co"]
    (legend,) = comparisons.accuracy(collect(tmp_path).sections[0]).legends
    assert [text.get_text() for text in legend.texts] == ["proto", "M1", "np", "Ours & co"]


def test_validation_stands_beside_no_published_figure(paper, tmp_path):
    paper("--validate")
    assert "published" not in (tmp_path / "tables.md").read_text()
    assert read_csv(tmp_path / "results.csv")[0]["validate"] == "True"


def test_p_values_are_those_of_scipys_paired_test_corrected_by_holm(fscil, paper, tmp_path):
    assert "p-values of the differences from np" in paper().out
    lasts = {}
    for row in read_csv(tmp_path / "results.csv"):
        lasts.setdefault(row["plugins"], []).append(float(row["last"]))
    expected = [stats.ttest_rel(lasts[name], lasts["np"]).pvalue for name in ("proto", "M1=ncm", "teen")]
    rows = read_csv(tmp_path / "differences.csv")
    assert {row["minus"] for row in rows} == {"np"}
    assert [float(row["last_p"]) for row in rows] == pytest.approx(expected)
    assert [float(row["last_p_holm"]) for row in rows] == pytest.approx(holm(expected))

    assert fscil("report", tmp_path, "--baseline", "Ours & co").code == 0
    assert {row["minus"] for row in read_csv(tmp_path / "differences.csv")} == {"Ours & co"}


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, None, 0.01]) == [1, None, 0.03]


def test_differences_that_never_vary_get_no_p_value(paper, tmp_path):
    paper("--draw", "fixed")
    assert {row["last_p"] for row in read_csv(tmp_path / "differences.csv") if row["method"] == "proto"} == {""}
    assert "A dash means that the differences don't vary" in (tmp_path / "tables.md").read_text()


def test_an_unknown_baseline_or_a_raising_metric_loses_nothing(fscil, paper, tmp_path):
    paper()
    before = (tmp_path / "tables.tex").read_text()
    assert paper("--baseline", "nq").refused("'nq' is none of the methods. Did you mean 'np'?")
    assert fscil("report", tmp_path, "--baseline", "nq").refused("none of the methods")
    assert (tmp_path / "tables.tex").read_text() == before

    (tmp_path / "bad.py").write_text(
        "from fscil_plugins import Metric\nclass Bad(Metric):\n"
        "    figures = {'bad': 'lower'}\n    def measure(self): raise ValueError('no')"
    )
    failed = paper("--metrics", f"{tmp_path}/bad.py:Bad")
    assert (failed.code, "'Bad' failed in measure: ValueError: no" in failed.err) == (1, True)
    assert "16 done, 0 to run" in paper().err
    assert (tmp_path / "tables.tex").read_text() == before


def test_a_metrics_figure_is_ranked_in_its_own_direction(paper, tmp_path):
    paper("--metrics", "ece")
    best = min(float(row["ece"]) for row in read_csv(tmp_path / "summary.csv"))
    assert f"**{best:.2f}**" in (tmp_path / "tables.md").read_text()


def test_a_run_with_more_metrics_is_the_same_run(features, tmp_path):
    for folder, metrics in (("a", "top5"), ("b", None), ("c", "ece")):
        (tmp_path / folder).mkdir()
        result = run("np", dataset=features, base=6, ways=2, metrics=metrics)
        (tmp_path / folder / "result.json").write_text(json.dumps(result))
    (method,) = collect(tmp_path).sections[0].methods.values()
    assert None not in (method.summary("top5")["mean"], method.summary("ece")["mean"])


ROWS = [
    {"plugins": "dino,mine.py:Head", "Head.centre": True},
    {"plugins": "dino,mine.py:Head", "Head.centre": False},
    {"plugins": "dino,ncm"},
    {"plugins": "dino,ln,ncm"},
    {"plugins": "dino,M1=sgd"},
]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({}, "dino,mine.py:Head Head.centre=False"),
        ({"mine.py:Head": "Ours"}, "dino,Ours Head.centre=False"),
        ({"dino, mine.py:Head": "Ours", "Head.centre = false": "uncentred"}, "Ours uncentred"),
        ({"Head": "Ours", "dino,mine.py:Head Head.centre=false": "Ablated"}, "Ablated"),
    ],
)
def test_a_name_replaces_any_part_of_a_label(names, expected):
    assert display_name(ROWS[1], names) == expected


def test_a_baseline_is_found_by_any_part_that_fits_one_row():
    rows = {axes_text(axes): axes for axes in ROWS}
    wanted = ("ncm", "ln, ncm", "M1", "sgd", "Head.centre=false", "NCM alone")
    found = [list(rows).index(find_baseline(name, rows, {"dino,ncm": "NCM alone"})) for name in wanted]
    assert found == [2, 3, 4, 4, 1, 2]
    with pytest.raises(FscilError, match="fits several methods"):
        find_baseline("Head", rows, {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("baseline =", "basline =", "Did you mean 'baseline'"),
        ('"np"\nnames', '["np"]\nnames', "one method as its baseline"),
        ('"Ours & co"', "1", "table of texts"),
        ("last = 50.5", 'last = "50,5"', "which is no number"),
        ("last = 50.5", "lost = 50.5", "Did you mean 'last'"),
        ("[90, 80, 73]", "[90, 800]", "numbers from 0 to 100"),
        ("[published.digits]", "[published]", "[published.DATASET]"),
    ],
)
def test_a_faulty_table_is_named(paper, old, new, message):
    assert paper(text=GRID.replace(old, new)).refused(message)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_tables_compile_and_fit_a_page_of_two_columns(paper, tmp_path):
    paper(
        "--metrics", "top5,ece", text=f"title = 'λ ≤ 0.5, Δ\N{MINUS SIGN}é ± 2'\n{GRID}[tune]\nteen.alpha = [0.1, 0.9]"
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}Text.\input{tables}\input{costs}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout


def test_methods_with_different_seeds_are_paired_by_seed(features, tmp_path, no_figures):
    last = {}
    for name, seeds in (("np", [0, 1, 2, 3]), ("proto", [5, 3, 1])):
        result = run(name, dataset=features, base=6, ways=2, draw="random", seeds=seeds, out=tmp_path / name)
        last[name] = {one["seed"]: one["final"]["last"] for one in result["runs"]}
    report(tmp_path, baseline="np")
    (row,) = read_csv(tmp_path / "differences.csv")
    gaps = [last["proto"][seed] - last["np"][seed] for seed in (1, 3)]
    assert (int(row["pairs"]), float(row["last"])) == (2, pytest.approx(np.mean(gaps), abs=1e-4))
