"""Tables as Markdown and LaTeX. Users' names are escaped in each."""

import math
import re
from collections.abc import Iterable, Sequence

from ..._common.terminal import printable
from .table import BEST, SECOND_BEST, ResultTable, Row, TableCell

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

_NEGATIVE_FIGURE = re.compile(r"-[\d.]+")

# About this many characters of small type fit in one column of a two-column page, and across both.
_CHARACTERS_PER_COLUMN = 66
_CHARACTERS_PER_PAGE = 150
_CHARACTERS_BETWEEN_CELLS = 2

# A float can't break across pages, so a longer table is written as several.
_MOST_LATEX_ROWS = 22


def markdown(tables: Sequence[ResultTable], notes: Sequence[str] = ()) -> str:
    lines = []
    for table in tables:
        lines += [f"## {_escape_markdown(table.title)}", ""]
        lines.append(_markdown_row(map(_escape_markdown, table.header)))
        lines.append(_markdown_row(["---"] + ["---:"] * (len(table.header) - 1)))
        for name, cells in table.all_rows:
            lines.append(_markdown_row([_escape_markdown(name), *map(_markdown_cell, cells)]))
        lines += ["", _escape_markdown(table.caption), ""]
    for note in notes:
        lines += [f"Note: {_escape_markdown(note)}", ""]
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_MARKUP.sub(lambda match: "\\" + match[0], printable(text))


def _markdown_row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _markdown_cell(cell: TableCell) -> str:
    value = _escape_markdown(cell.value)
    if cell.rank == BEST:
        value = f"**{value}**"
    elif cell.rank == SECOND_BEST:
        value = f"<ins>{value}</ins>"
    return f"{value} {cell.spread}".strip()


def latex(tables: Sequence[ResultTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for table in tables:
        for start in range(0, len(table.all_rows), _MOST_LATEX_ROWS):
            lines += _latex_float(table, start)
    return "\n".join(lines)


def _latex_float(table: ResultTable, start: int) -> list[str]:
    """Return the lines of a float with the table's rows from `start` on.

    A wide table spans both columns of a page. One that is too wide even for that has its columns in several blocks.
    """
    width = _width_of(table)
    environment = "table*" if width > _CHARACTERS_PER_COLUMN else "table"
    caption = f"{table.title}, continued." if start else f"{table.title}. {table.caption}"
    lines = [
        rf"\begin{{{environment}}}[tp]",
        r"\centering",
        rf"\caption{{{_escape_latex(caption)}}}",
        r"\small\setlength{\tabcolsep}{4pt}",
    ]
    columns = len(table.header) - 1
    columns_per_block = math.ceil(columns / math.ceil(width / _CHARACTERS_PER_PAGE))
    for first in range(0, columns, columns_per_block):
        lines += _latex_block(table, start, slice(first, first + columns_per_block))
    return [*lines, rf"\end{{{environment}}}", ""]


def _latex_block(table: ResultTable, start: int, columns: slice) -> list[str]:
    """Return a `tabular` with the rows' names and some of the columns. It is scaled down if it doesn't fit."""
    name_header, *cell_headers = table.header
    alignments = "l" + "r" * len(cell_headers[columns])
    lines = [
        r"\par\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _latex_row(map(_escape_latex, [name_header, *cell_headers[columns]])),
    ]
    for index, (name, cells) in enumerate(table.all_rows[start : start + _MOST_LATEX_ROWS], start):
        if index in (start, len(table.rows)):  # Published rows get a rule above them too.
            lines.append(r"\midrule")
        lines.append(_latex_row([_escape_latex(name), *map(_latex_cell, cells[columns])]))
    return [*lines, r"\bottomrule", r"\end{tabular}}"]


def _width_of(table: ResultTable) -> int:
    """Estimate a table's width in characters."""
    columns = zip(table.header, *map(_texts_of, table.all_rows), strict=True)
    return sum(max(map(len, column)) + _CHARACTERS_BETWEEN_CELLS for column in columns)


def _texts_of(row: Row) -> list[str]:
    name, cells = row
    return [name, *(cell.text for cell in cells)]


def _escape_latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX_ESCAPES))


def _latex_row(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _latex_cell(cell: TableCell) -> str:
    text = _escape_latex(cell.value)
    if text == "-":
        text = "--"
    elif _NEGATIVE_FIGURE.fullmatch(text):
        text = text.replace("-", "$-$")
    if cell.rank == BEST:
        text = rf"\textbf{{{text}}}"
    elif cell.rank == SECOND_BEST:
        text = rf"\underline{{{text}}}"
    if cell.spread:
        spread = cell.spread.replace("± ", r"$\pm$")
        text += rf"\,{{\scriptsize {spread}}}"
    return text
