"""Tables as Markdown, LaTeX and CSV, with users' names escaped in each."""

import re
from collections.abc import Iterator, Sequence

from .._metrics import FINAL
from .._terminal import csv_text, printable
from .collect import Report
from .tables import Entry, Sheet, paired

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, a bracket or a star would be read as part of it.
    "*": "{*}",
}


def _latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def _markdown(text: str) -> str:
    # An underscore inside a word is plain text in CommonMark.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def markdown(sheets: Sequence[Sheet]) -> str:
    def cell(entry: Entry) -> str:
        return (("{}", "**{}**", "<ins>{}</ins>")[entry.rank].format(entry.value) + f" {entry.spread}").strip()

    lines = []
    for sheet in sheets:
        rows = [[*map(_markdown, sheet.header)], ["---", *["---:"] * (len(sheet.header) - 1)]]
        rows += [[_markdown(label), *map(cell, entries)] for label, entries in sheet.rows]
        lines += [
            f"## {_markdown(sheet.title)}",
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            _markdown(sheet.caption),
            "",
        ]
    return "\n".join(lines)


def latex(sheets: Sequence[Sheet]) -> str:
    def cell(entry: Entry) -> str:
        value = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")[entry.rank].format(entry.value.replace("-", "$-$"))
        spread = entry.spread.replace("± ", r"$\pm$")
        return value + (rf"\,{{\scriptsize {spread}}}" if spread else "")

    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for sheet in sheets:
        lines += [
            r"\begin{table}[t]",
            r"\centering",
            rf"\caption{{{_latex(sheet.title)}. {_latex(sheet.caption)}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
            r"\toprule",
            " & ".join(map(_latex, sheet.header)) + r" \\",
            r"\midrule",
            *(" & ".join([_latex(label), *map(cell, entries)]) + r" \\" for label, entries in sheet.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def _interval_cells(summaries: dict[str, dict[str, float | None]]) -> Iterator[float | None]:
    for key in FINAL:
        yield from (None if value is None else round(value, 4) for value in summaries[key].values())


_INTERVAL_HEADER = [key + suffix for key in FINAL for suffix in ("", "_low", "_high")]


def summary_csv(report: Report) -> str:
    rows = [
        [section.title, row.label, len(row.runs), *_interval_cells({key: row.summary(key) for key in FINAL})]
        for section in report.sections
        for row in section.rows.values()
    ]
    return csv_text([["data", "method", "runs", *_INTERVAL_HEADER], *rows])


def differences_csv(report: Report) -> str:
    rows = [
        [section.title, row.label, first.label, count, *_interval_cells(gaps)]
        for section in report.sections
        for row, first, count, gaps in paired(section)
    ]
    return csv_text([["data", "method", "minus", "pairs", *_INTERVAL_HEADER], *rows])
