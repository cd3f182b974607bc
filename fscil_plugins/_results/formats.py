"""Tables as Markdown, LaTeX and CSV. Users' names are escaped in each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._common.terminal import csv_text, printable
from .collect import Report
from .metrics import FINAL_METRICS
from .tables import BEST, SECOND_BEST, ResultTable, TableCell, differences_in

# What Markdown would read as markup. An underscore inside a word is plain text in CommonMark.
_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")

_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, a bracket or a star would be read as part of it.
    "*": "{*}",
}

_INTERVAL_HEADER = [metric + suffix for metric in FINAL_METRICS for suffix in ("", "_low", "_high")]


def markdown(tables: Sequence[ResultTable]) -> str:
    lines = []
    for table in tables:
        lines += [f"## {_escape_markdown(table.title)}", ""]
        lines.append(_markdown_row(map(_escape_markdown, table.header)))
        lines.append(_markdown_row(["---"] + ["---:"] * (len(table.header) - 1)))
        for label, cells in table.rows:
            lines.append(_markdown_row([_escape_markdown(label), *map(_markdown_cell, cells)]))
        lines += ["", _escape_markdown(table.caption), ""]
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_MARKUP.sub(lambda match: "\\" + match[0], printable(text))


def _markdown_row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _markdown_cell(cell: TableCell) -> str:
    value = cell.value
    if cell.rank == BEST:
        value = f"**{value}**"
    elif cell.rank == SECOND_BEST:
        value = f"<ins>{value}</ins>"
    return f"{value} {cell.spread}".strip()


def latex(tables: Sequence[ResultTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for table in tables:
        alignments = "l" + "r" * (len(table.header) - 1)
        lines += [
            r"\begin{table}[t]",
            r"\centering",
            rf"\caption{{{_escape_latex(table.title)}. {_escape_latex(table.caption)}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            _latex_row(map(_escape_latex, table.header)),
            r"\midrule",
        ]
        for label, cells in table.rows:
            lines.append(_latex_row([_escape_latex(label), *map(_latex_cell, cells)]))
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def _escape_latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX_ESCAPES))


def _latex_row(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _latex_cell(cell: TableCell) -> str:
    text = cell.value.replace("-", "$-$")
    if cell.rank == BEST:
        text = rf"\textbf{{{text}}}"
    elif cell.rank == SECOND_BEST:
        text = rf"\underline{{{text}}}"
    if cell.spread:
        spread = cell.spread.replace("± ", r"$\pm$")
        text += rf"\,{{\scriptsize {spread}}}"
    return text


def summary_csv(report: Report) -> str:
    rows: list[list[object]] = [["data", "method", "runs", *_INTERVAL_HEADER]]
    for section in report.sections:
        for method in section.methods.values():
            intervals = {metric: method.summary(metric) for metric in FINAL_METRICS}
            rows.append([section.title, method.label, len(method.runs), *_interval_values(intervals)])
    return csv_text(rows)


def differences_csv(report: Report) -> str:
    rows: list[list[object]] = [["data", "method", "minus", "pairs", *_INTERVAL_HEADER]]
    for section in report.sections:
        for difference in differences_in(section):
            labels = [section.title, difference.method.label, difference.baseline.label]
            rows.append([*labels, difference.pairs, *_interval_values(difference.intervals)])
    return csv_text(rows)


def _interval_values(intervals: Mapping[str, Mapping[str, Any]]) -> list[float | None]:
    """Return the values that go under `_INTERVAL_HEADER`."""
    values = [intervals[metric][part] for metric in FINAL_METRICS for part in ("mean", "low", "high")]
    return [None if value is None else round(value, 4) for value in values]
