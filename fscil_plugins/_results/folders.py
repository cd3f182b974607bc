"""The files that runs, grids and reports write into a folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from .._common.outputs import Outputs
from .manifest import MANIFEST
from .result import RESULT_FILE

_TUNING_FILE = "tuning.csv"
_REPORT_FILES = (
    "report.html", "tables.md", "tables.tex", "costs.tex", "summary.csv", "sessions.csv", "differences.csv",
    "accuracy_matrix.csv", "class_accuracy.csv", "costs.csv",
)  # fmt: skip
_NEWER_FILES = ("main.csv", "notes.csv", "tidy.csv")
_TABLE_FILE = re.compile(r"(main|ablation|final|sessions|differences|p-values|tuned)(-\d+)?\.tex")
_FIGURE_FILE = re.compile(
    r"(\d+-(overall|accuracy|representations|session-wise|training|logits|confusion|features)|(sweep|heat-map)-\d+)"
    r"\.(pdf|png)"
)

# Up to version 0.2, a folder had no list of its outputs. They are known by how they start.
_STARTS = {
    RESULT_FILE: r'\{"format": 1, "config"',
    MANIFEST: r'\{"format": 1, "title"',
    "predictions.csv": r"seed,item,class,predicted\n",
    "results.csv": r"([^\n]*,)?last,average,drop,",
    "failures.csv": r"([^\n]*,)?cause\n",
    "report.html": r"<!doctype html>.*<h2>Metrics</h2>\s*<dl>\s*<dt>last</dt>",
    "tables.md": r"## [^\n]*\n\n\| method \| last \|",
    "sessions.csv": r"method,0,1,",
    "*.tex": r"% Needs \\usepackage\{booktabs\}",
    "*.csv": r"data,method,",
}


def outputs_in(folder: Path, force: bool = False) -> Outputs:
    """Return the writer of a folder of results. Which work it is of, `result.json` or the manifest says."""
    return Outputs(folder, "results", force, _written_without_a_list)


def report_files(folder: Path, *, tunes: bool = True) -> list[str]:
    """Return the names that a report in this folder writes, or may have written."""
    figures = _figures_in(folder) or ["figures/1-accuracy.png"]
    tables = [f"tables/{file.name}" for file in folder.glob("tables/*") if _TABLE_FILE.fullmatch(file.name)]
    return [
        *_REPORT_FILES,
        *_NEWER_FILES,
        *([_TUNING_FILE] if tunes else []),
        *figures,
        *(tables or ["tables/main.tex"]),
    ]


def _written_without_a_list(folder: Path) -> Iterator[str]:
    def is_ours(name: str) -> bool:
        start = _STARTS.get(name) or _STARTS["*" + Path(name).suffix]
        return (folder / name).is_file() and bool(re.match(start.encode(), (folder / name).read_bytes(), re.DOTALL))

    yield from filter(is_ours, [*_REPORT_FILES, _TUNING_FILE, *(name for name in _STARTS if "*" not in name)])
    if is_ours("report.html"):
        yield from _figures_in(folder)


def _figures_in(folder: Path) -> list[str]:
    return [f"figures/{file.name}" for file in folder.glob("figures/*") if _FIGURE_FILE.fullmatch(file.name)]
