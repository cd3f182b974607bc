"""Tables as LaTeX. Users' names are escaped, except for those that they give for LaTeX."""

import itertools
import re
from collections.abc import Iterable, Sequence

from ..._common.terminal import printable
from ..collect import Report
from ..row_names import display_name, name_given_to
from .table import BEST, SECOND_BEST, TICK, Heading, ResultTable, Row, TableCell, groups_of

_PREAMBLE = "% Needs \\usepackage{booktabs} and \\usepackage{graphicx}.\n"

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, a bracket or a star would be read as part of it.
    "*": "{*}",
    TICK: r"\ifdefined\checkmark\checkmark\else$\surd$\fi",  # amssymb has the better one.
}

# pdflatex knows these only by their names, as mathematics.
_SYMBOLS = "αβγδεϵζηθικλμνξπρστυφϕχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞"
_NAMES_OF_SYMBOLS = (
    "alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq neq approx infty"
)
_ESCAPES |= {symbol: f"$\\{name}$" for symbol, name in zip(_SYMBOLS, _NAMES_OF_SYMBOLS.split(), strict=True)}
_ESCAPES["\N{MINUS SIGN}"] = "$-$"

_NEGATIVE_FIGURE = re.compile(r"-[\d.]+")

# About this many characters of small type fit in one column of a two-column page, and across both.
_CHARACTERS_PER_COLUMN = 66
_CHARACTERS_PER_PAGE = 150
_CHARACTERS_BETWEEN_CELLS = 2

# A float can't break across pages, so a longer table is written as several.
_MOST_ROWS = 40
_MOST_NOTES = 10
_LONGEST_NOTE = 400


def latex(tables: Sequence[ResultTable], report: Report) -> str:
    return _PREAMBLE + "\n".join(line for table in tables for line in _floats(table, report))


def _floats(table: ResultTable, report: Report) -> list[str]:
    """A wide table spans both columns of a page. One that is too wide even for that has its columns in blocks."""
    name_width, *widths = _widths_of(table)
    environment = "table*" if name_width + sum(widths) > _CHARACTERS_PER_COLUMN else "table"
    blocks = _blocks_of(table.headings, widths, _CHARACTERS_PER_PAGE - name_width)
    parts = [(rows, block) for rows in _in_chunks(table.rows) for block in blocks]
    parts_per_float = max(1, _MOST_ROWS // (len(table.rows) + 3))  # Headings take about three rows.

    lines = []
    for start in range(0, len(parts), parts_per_float):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.caption}"
        label = "" if start else rf"\label{{tab:{table.key}}}"
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering", rf"\caption{{{escaped(caption)}}}{label}"]
        lines.append(r"\small\setlength{\tabcolsep}{4pt}")
        for rows, block in parts[start : start + parts_per_float]:
            lines += _tabular(table, rows, block, report)
        if table.notes and not start:
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_notes(table.notes)}}}")
        lines += [rf"\end{{{environment}}}", ""]
    return lines


def _notes(notes: Sequence[str]) -> str:
    shown = [note if len(note) <= _LONGEST_NOTE else f"{note[:_LONGEST_NOTE]}..." for note in notes[:_MOST_NOTES]]
    more = [f"notes.csv has {len(notes) - _MOST_NOTES} more notes."] if len(notes) > _MOST_NOTES else []
    return escaped(" ".join([*shown, *more]))


def _in_chunks(rows: Sequence[Row]) -> list[Sequence[Row]]:
    return [rows[start : start + _MOST_ROWS] for start in range(0, len(rows), _MOST_ROWS)]


def _blocks_of(headings: Sequence[Heading], widths: Sequence[int], room: int) -> list[list[int]]:
    """Divide the columns into blocks of about equal width. Those of one group stay together."""
    room = max(room, _CHARACTERS_PER_COLUMN)
    even_width = sum(widths) / -(-sum(widths) // room)
    groups = itertools.groupby(range(len(headings)), lambda column: headings[column].group or column)
    blocks: list[list[int]] = [[]]
    for _, group in groups:
        if sum(widths[column] for column in blocks[-1]) >= even_width:
            blocks.append([])
        blocks[-1] += group
    return blocks


def _tabular(table: ResultTable, rows: Sequence[Row], columns: Sequence[int], report: Report) -> list[str]:
    """Return the rows' names and some of the columns. It is scaled down if it doesn't fit."""
    headings = [table.headings[column] for column in columns]
    has_ticks = [any(row.cells[column].value == TICK for row in table.rows) for column in columns]
    widest_spreads = {column: max((row.cells[column].spread for row in rows), key=len) for column in columns}
    lines = [
        r"\par\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{''.join('c' if ticks else 'r' for ticks in has_ticks)}}}",
        r"\toprule",
        *_headings_of_groups(headings),
        _line(map(escaped, [table.corner, *(heading.name for heading in headings)])),
    ]
    for (group, is_published), some in itertools.groupby(rows, lambda row: (row.group, row.is_published)):
        lines.append(r"\midrule")
        if group and not is_published:
            lines.append(_line([rf"\multicolumn{{{1 + len(columns)}}}{{l}}{{\textit{{{escaped(group)}}}}}"]))
        for row in some:
            cells = [_cell(row.cells[column], widest_spreads[column]) for column in columns]
            lines.append(_line([_name_of(row, report), *cells]))
    return [*lines, r"\bottomrule", r"\end{tabular}}"]


def _headings_of_groups(headings: Sequence[Heading]) -> list[str]:
    cells, rules, first = [""], [], 2
    for group, count in groups_of(headings):
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{escaped(group)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + count - 1}}}"] if group else []
        first += count
    return [_line(cells), "".join(rules)] if rules else []


def _name_of(row: Row, report: Report) -> str:
    """A key of `[report] latex` is a row's display name, or any key that `names` could have."""
    given = report.style.latex
    if row.label is None or not given:
        return escaped(row.name)
    mark = " (published)" if row.is_published else ""
    axes = {"plugins": row.label} if row.is_published else report.methods[row.label].own_axes
    if whole := name_given_to(row.name.removesuffix(mark), given):
        return whole + mark
    if display_name(axes, given) == display_name(axes, {}):
        return escaped(row.name)
    names = {key: escaped(name) for key, name in report.style.names.items() if name != row.name.removesuffix(mark)}
    return display_name(axes, {**names, **given}, as_text=escaped) + mark


def _widths_of(table: ResultTable) -> list[int]:
    """Estimate each column's width in characters, that of the names first."""
    header = [table.corner, *(heading.name for heading in table.headings)]
    lines = [header, *([row.name, *(cell.text for cell in row.cells)] for row in table.rows)]
    return [max(map(len, column)) + _CHARACTERS_BETWEEN_CELLS for column in zip(*lines, strict=True)]


def escaped(text: str) -> str:
    return printable(text).translate(str.maketrans(_ESCAPES))


def _line(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _cell(cell: TableCell, widest_spread: str) -> str:
    """A cell without a spread leaves room for one, so that the means of a column line up."""
    text = escaped(cell.value)
    if text == "-":
        text = "--"
    elif _NEGATIVE_FIGURE.fullmatch(text):
        text = text.replace("-", "$-$")
    if cell.rank == BEST:
        text = rf"\textbf{{{text}}}"
    elif cell.rank == SECOND_BEST:
        text = rf"\underline{{{text}}}"
    if widest_spread:
        spread = (cell.spread or widest_spread).replace("± ", r"$\pm$")
        text += rf"\,{{\scriptsize {spread}}}" if cell.spread else rf"\,\phantom{{\scriptsize {spread}}}"
    return text
