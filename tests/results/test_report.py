import csv
import json
import re
import shutil

import pytest
from scipy import stats

from fscil_plugins import run
from fscil_plugins._results.collect import collect
from fscil_plugins._results.figures import comparisons, diagnostics, saving, sweeps
from helpers import REPOSITORY, Pixels, write_features

AWKWARD = "<b>my_method&50%$\\x$"


def save(folder, result):
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(result))
    return result


def test_a_run_writes_its_report_and_names_stay_text(tmp_path):
    names = ["=1+1", "<script>", "$\\frac$", "_hidden", *"456789"]
    file = write_features(tmp_path / "@data.safetensors", names)
    run(f"{AWKWARD}=np", dataset=file, base=6, ways=2, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;my_method&amp;50%" in page
    assert not re.search(r'<b>|<script|(src|href)="(?!data:|#)', page)
    assert r"\textless{}b\textgreater{}my\_method\&50\%\$\textbackslash{}x\$ &" in (tmp_path / "tables.tex").read_text()
    assert r"| \<b\>my_method\&50%\$\\x\$ |" in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith("\"'@data")
    assert (tmp_path / "predictions.csv").read_text().splitlines()[1].startswith("0,test/0,'=1+1,")
    drawn = {
        f"1-{name}.{kind}"
        for name in ("overall", "accuracy", "session-wise", "logits", "confusion", "features")
        for kind in ("pdf", "png")
    }
    assert {file.name for file in (tmp_path / "figures").iterdir()} == drawn


def test_intervals_ranks_and_paired_differences_come_from_the_result_files(fscil, features, tmp_path, no_figures):
    settings = {"dataset": features, "base": 6, "ways": 2, "draw": "random", "class_order": "random", "seeds": range(4)}
    results = {name: save(tmp_path / name, run(name, **settings)) for name in ("ncm", "np", "proto")}
    assert fscil("report", tmp_path).code == 0
    lasts = {name: [one["final"]["last"] for one in result["runs"]] for name, result in results.items()}
    row = next(csv.DictReader((tmp_path / "differences.csv").open()))
    assert (row["method"], row["minus"], row["pairs"]) == ("np", "ncm", "4")
    expected = stats.ttest_rel(lasts["np"], lasts["ncm"]).confidence_interval()
    assert (float(row["last_low"]), float(row["last_high"])) == pytest.approx(expected, abs=1e-3)
    best, second, _ = sorted(lasts, key=lambda name: -sum(lasts[name]))
    latex = (tmp_path / "tables.tex").read_text()
    assert f"\n{best} & \\textbf{{{sum(lasts[best]) / 4:.2f}}}" in latex
    assert f"\n{second} & \\underline{{" in latex


def test_different_splits_and_options_are_never_merged(tmp_path):
    file = write_features(tmp_path / "f.safetensors")
    save(tmp_path / "a", run("ncm", dataset=file, base=6, ways=2))
    save(tmp_path / "b", run("ncm", dataset=file, base=6, ways=2, options={"ncm.shots": 1}))
    save(tmp_path / "c", run("ncm", dataset=file, base=6, ways=2, shots=2))
    write_features(file, train_labels=lambda y: y.roll(1))
    save(tmp_path / "d", run("ncm", dataset=file, base=6, ways=2))
    sections = collect(tmp_path).sections
    assert [list(section.methods) for section in sections] == [
        ["ncm ncm.shots=5", "ncm ncm.shots=1"],
        *[["ncm ncm.shots=5"]] * 2,
    ]
    assert len({section.title for section in sections}) == 3


@pytest.mark.network
def test_the_sweep_and_the_bars_show_the_results(folder, tmp_path):
    settings = {"dataset": folder, "base": 4, "ways": 2}
    pixels = [save(tmp_path / f"a{n}", run([Pixels, "ncm"], options={"ncm.shots": n}, **settings)) for n in (1, 3)]
    (line,) = sweeps.sweep(collect(tmp_path), "ncm.shots").axes[2].lines
    assert line.get_xydata().tolist() == [
        [n, one["summary"]["last"]["mean"]] for n, one in zip((1, 3), pixels, strict=True)
    ]
    other = save(tmp_path / "b", run("resnet18,ncm", options={"resnet18.size": 32}, **settings))
    bars = comparisons.representations(collect(tmp_path).sections[0]).axes[0].patches
    assert [bar.get_width() for bar in bars] == [one["summary"]["session_avg"]["mean"] for one in (*pixels, other)]


def test_a_format_1_result_opens(fscil, tmp_path, no_figures):
    """Never make this file again: every later release must open it as it is."""
    shutil.copyfile(REPOSITORY / "tests/files/format-1-result.json", tmp_path / "result.json")
    stored = json.loads((tmp_path / "result.json").read_text())["summary"]["harmonic"]["mean"]
    assert f"{stored:.2f}" in fscil("report", tmp_path).out


def test_a_folder_without_whole_results_is_named(fscil, tmp_path):
    assert fscil("report", tmp_path).refused("holds no results")
    (tmp_path / "result.json").write_text('{"format": 1, "conf')
    assert fscil("report", tmp_path).refused("cut off")
    (tmp_path / "result.json").write_text('{"format": 2}')
    assert fscil("report", tmp_path).refused("Upgrade")


def test_a_name_gets_a_font_that_has_its_characters_or_else_a_warning(tmp_path, log):
    def confusion_figure(name):
        file = write_features(tmp_path / "f.safetensors", [name, *"123456789"])
        result = run("np", dataset=file, base=6, ways=2)
        saving._save(diagnostics.confusion(collect(tmp_path, result).sections[0]), tmp_path, "figure", "")
        return (tmp_path / "figure.png").read_bytes()

    # DejaVu Sans lacks these two script letters, and the STIX fonts that come with Matplotlib have them.
    assert confusion_figure("\U0001d49c") != confusion_figure("\U0001d49e")
    assert not [line for line in log if "font" in line]
    confusion_figure("\U000323ff")  # Unicode has no such character.
    assert "No installed font has" in log[-1]


def test_the_confusion_of_very_many_classes_is_drawn_in_groups_of_neighbours():
    right = [[label, label, 3] for label in range(12_000)]
    taken_for_the_first = [[label, 0, 2] for label in range(0, 12_000, 2)]
    cells = diagnostics._confusion_cells(right + taken_for_the_first, 12_000)
    assert cells.shape == (500, 500)
    assert (cells[0, 0], cells[499, 0], cells[499, 499]) == (100, 25, 75)
