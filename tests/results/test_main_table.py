"""The tables that span sections: what they compare, what they rank, and what they say under them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch

from fscil_plugins import run
from helpers import read_csv, write_features

TWO_DATA_SETS = """[datasets]
Digits = { dataset = "digits.safetensors", base = 6, ways = 2 }
Roots = { dataset = "roots.safetensors", base = 4, ways = 3 }
[run]
draw = "random"
seeds = [0, 1, 2]
[axes]
dataset = ["Digits", "Roots"]
plugins = ["np", "teen"]
"""
ONE_DATA_SET = '[run]\ndataset = "digits.safetensors"\nbase = 6\nways = 2\n'


@pytest.fixture
def grid(fscil, tmp_path, no_figures):
    """A function that runs a grid file's text into `tmp_path / out`."""
    write_features(tmp_path / "digits.safetensors")
    write_features(tmp_path / "roots.safetensors", train_features=torch.sqrt, test_features=torch.sqrt)

    def run_grid(text, *flags, out="out"):
        (tmp_path / "grid.toml").write_text(text)
        return fscil("grid", tmp_path / "grid.toml", "--out", tmp_path / out, *flags)

    return run_grid


def in_every_format(ran, folder):
    return [
        ran.out,
        *((folder / name).read_text() for name in ("tables.md", "tables/main.tex", "report.html", "notes.csv")),
    ]


def test_each_data_set_has_its_own_settings_and_columns(grid, tmp_path):
    assert grid(TWO_DATA_SETS + '[report]\nmetrics = ["gacc", "last"]\nspread = "std"').code == 0
    rows = read_csv(tmp_path / "out/main.csv")
    assert list(rows[0]) == ["method", "Digits gacc", "Digits last", "Roots gacc", "Roots last"]
    alone = run("teen", dataset=tmp_path / "roots.safetensors", base=4, ways=3, draw="random", seeds=[0, 1, 2])
    lasts = [one["final"]["last"] for one in alone["runs"]]
    assert float(rows[1]["Roots last"]) == pytest.approx(np.mean(lasts), abs=1e-4)
    latex = (tmp_path / "out/tables/main.tex").read_text()
    assert rf"$\pm${np.std(lasts, ddof=1):.2f}" in latex and "standard deviations" in latex


def test_the_tidy_table_gives_the_main_one(grid, tmp_path):
    grid(TWO_DATA_SETS)
    tidy = pd.read_csv(tmp_path / "out/tidy.csv")
    assert set(tidy.loc[tidy["method"] == "teen", "teen.alpha"].isna()) == {False}
    means = tidy[(tidy["metric"] == "accuracy") & (tidy["session"] == 2)].groupby(["base", "method"])["value"].mean()
    assert means[6, "np"] == pytest.approx(float(read_csv(tmp_path / "out/main.csv")[0]["Digits last"]), abs=1e-3)


def test_shots_give_columns_and_no_more_tables(grid, tmp_path):
    grid(
        ONE_DATA_SET + 'seeds = [0, 1]\n[axes]\nplugins = ["np", "teen"]\nshots = [1, 2, 3]\n[report]\nmetrics = "last"'
    )
    assert list(read_csv(tmp_path / "out/main.csv")[0]) == ["method", *(f"{shots}-shot last" for shots in (1, 2, 3))]
    labels = re.findall(r"\\label\{(.*?)\}", (tmp_path / "out/tables.tex").read_text())
    assert labels == ["tab:main", "tab:sessions", "tab:differences", "tab:p-values"]


def ablation_in(folder, columns):
    lines = (folder / "tables.md").read_text().partition("## Ablation")[2].partition("## ")[0].splitlines()
    header, _, *rows = [[cell.strip() for cell in line.split("|")[2 : 2 + columns]] for line in lines if "|" in line]
    return [header, *rows]


def test_an_ablation_has_ticks_for_plugins_and_shows_all_else_that_differs(grid, tmp_path):
    options = "off.alpha = 0\noff.temperature = 2\nteen.temperature = 1\n"
    grid(ONE_DATA_SET + options + '[axes]\nplugins = ["np", "np,off=teen", "np,teen", "proto"]')
    assert ablation_in(tmp_path / "out", 3) == [
        ["teen", "temperature", "alpha"],
        ["", "", ""],
        ["✓", "2", "0"],
        ["✓", "1", "0.9"],
    ]


def test_a_method_whose_options_differ_between_data_sets_says_so(grid, tmp_path):
    text = TWO_DATA_SETS.replace("ways = 3", "ways = 3, teen.alpha = 0").replace('"teen"]', '"np,teen"]')
    ran = grid(text.replace("[run]", "[run]\noff.alpha = 0").replace('"np",', '"np,off=teen",'))
    note = "It has teen.alpha=0.9 for Digits; teen.alpha=0 for Roots."
    assert all(note in text for text in in_every_format(ran, tmp_path / "out"))
    assert ablation_in(tmp_path / "out", 1) == [["alpha"], ["0"], ["varies"]]


def test_each_grids_published_figures_stay_with_its_own_data(fscil, grid, tmp_path):
    for file, last in (("digits", 50), ("roots", 20)):
        data = f'[datasets]\nD = {{ dataset = "{file}.safetensors", base = 6, ways = 2 }}\n'
        published = f'[published.D]\nX = {{ last = {last}, source = "On {file}" }}'
        grid(f'{data}[run]\ndataset = "D"\nplugins = "np"\n{published}', out=f"all/{file}")
    ran = fscil("report", tmp_path / "all", "--metrics", "last")
    assert list(read_csv(tmp_path / "all/main.csv")[-1].values()) == ["X (published)", "50", "20"]
    assert re.search("Source of X for D.*: On digits. Source of X for D.*: On roots.", ran.out)


@pytest.mark.parametrize("row", ["{ average = 520 }", "{ sessions = [80, 70, 60], last = 65 }"])
def test_published_figures_that_cannot_be_right_are_refused(grid, row):
    assert grid(f"{ONE_DATA_SET}[published.digits]\nX = {row}").refused("'X' of 'digits' has")


def test_only_names_for_latex_are_taken_as_they_are(grid, tmp_path):
    grid(TWO_DATA_SETS + "[report]\nnames = { np = 'N\\cite{a}', teen = 'TEEN' }\nlatex = { TEEN = 'TEEN~\\cite{b}' }")
    latex = (tmp_path / "out/tables/main.tex").read_text()
    assert r"N\textbackslash{}cite\{a\} &" in latex and r"TEEN~\cite{b} &" in latex
    assert "cite{b}" not in (tmp_path / "out/report.html").read_text()


def test_means_over_different_seeds_are_not_ranked(grid, tmp_path):
    ran = grid(
        ONE_DATA_SET
        + 'draw = "random"\n[axes]\nplugins = ["np", "teen"]\nseed = [0, 1, 2]\n[[exclude]]\nplugins = "teen"\nseed = 2'
    )
    assert r"\textbf" not in (tmp_path / "out/tables.tex").read_text()
    assert all("Of the 3 runs, teen has 2." in text for text in in_every_format(ran, tmp_path / "out"))


def test_every_format_says_that_the_seeds_had_the_same_shots(grid, tmp_path):
    ran = grid(ONE_DATA_SET + 'seeds = [0, 1]\n[axes]\nplugins = ["np", "ncm"]')
    assert all("say nothing of other shots" in text for text in in_every_format(ran, tmp_path / "out"))
    assert "say nothing of other shots" in (tmp_path / "out/tables/differences.tex").read_text()


def test_a_later_report_names_missing_and_failed_cells(fscil, grid, tmp_path):
    (tmp_path / "bad.py").write_text(
        "from fscil_plugins import Metric\nclass Bad(Metric):\n    figures = {'bad': 'higher'}\n"
        "    def measure(self, answers):\n        raise RuntimeError('no luck')"
    )
    grid(ONE_DATA_SET + '[axes]\nplugins = ["np", "ncm", "teen,bad.py:Bad"]')
    cells = json.loads((tmp_path / "out/grid.json").read_text())["cells"]
    (tmp_path / "out" / cells[1]["file"]).unlink()
    for text in in_every_format(fscil("report", tmp_path / "out"), tmp_path / "out"):
        assert re.search("no result yet: .{1,6}ncm", text) and "no luck" in text


def test_a_report_has_the_grids_of_its_subfolders_and_aliased_twins(fscil, grid, tmp_path):
    grid(ONE_DATA_SET + '[axes]\nplugins = ["np", "twin=np"]', out="all/one")
    grid(ONE_DATA_SET + '[axes]\nplugins = ["teen"]', out="all/deeper/two")
    assert fscil("report", tmp_path / "all").code == 0
    assert {row["method"] for row in read_csv(tmp_path / "all/main.csv")} == {"np", "twin", "teen"}


def test_class_order_files_average_as_seeds_do(grid, tmp_path):
    for name, order in (("a.txt", "0123456789"), ("b.txt", "9876543210")):
        (tmp_path / name).write_text("\n".join(order))
    ran = grid(ONE_DATA_SET + 'plugins = "np"\n[axes]\nclass_order = ["a.txt", "b.txt"]')
    (row,) = read_csv(tmp_path / "out/summary.csv")
    averages = [float(cell["average"]) for cell in read_csv(tmp_path / "out/results.csv")]
    assert len(set(averages)) == int(row["runs"]) == 2
    assert float(row["average"]) == pytest.approx(np.mean(averages), abs=1e-3)
    assert "The runs differ in the order of classes." in ran.out


PUBLISHED = 'plugins = "np"\n[published.digits]\nbase = 6\nways = 2\nOld = { sessions = [90, 80, 70], harmonic = 50 }\n'


@pytest.mark.parametrize(
    ("flags", "figures", "note"),
    [
        ([], ["70", "80.0", "50"], "Published figures come from"),
        (["--sessions", 1], ["80", "85.0", ""], "Published figures come from"),
        (["--shots", 1], None, "are for shots=5, and are left out"),
        (["--base-shots", 10], None, "are for base_shots=all, and are left out"),
        (["--base", 8, "--ways", 1], None, "are for base=6"),
        (["--validate"], None, "They are no test figures"),
    ],
)
def test_a_published_row_stands_only_under_its_own_protocol_and_sessions(grid, tmp_path, flags, figures, note):
    assert note in grid(ONE_DATA_SET + PUBLISHED, *flags).out
    rows = {row.pop("method"): list(row.values()) for row in read_csv(tmp_path / "out/main.csv")}
    assert rows.get("Old (published)") == figures


def test_a_mistyped_table_of_published_figures_is_named_before_and_after_the_work(grid, tmp_path):
    ran = grid(ONE_DATA_SET + PUBLISHED.replace("digits", "digist"))
    assert all("No results are on digist" in text for text in [ran.err, *in_every_format(ran, tmp_path / "out")])


def test_an_unknown_metric_is_refused_before_any_work(grid, tmp_path):
    assert grid(TWO_DATA_SETS + '[report]\nmetrics = ["lsat"]').refused("no metric 'lsat'", "last")
    assert not (tmp_path / "out/cells").exists()
