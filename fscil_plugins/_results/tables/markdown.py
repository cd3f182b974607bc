"""Tables as Markdown, in which users' names are escaped."""

import itertools
import re
from collections.abc import Iterable, Sequence

from ..._common.terminal import printable
from .table import BEST, SECOND_BEST, ResultTable, TableCell

# What Markdown would read as markup. An underscore inside a word is plain text in CommonMark.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")


def markdown(tables: Sequence[ResultTable]) -> str:
    lines = []
    for table in tables:
        lines += [f"## {_escaped(table.title)}", ""]
        lines += [_line(map(_escaped, table.header)), _line(["---"] + ["---:"] * len(table.headings))]
        for group, rows in itertools.groupby(table.rows, lambda row: row.group):
            lines += [_line([f"**{_escaped(group)}**"] + [""] * len(table.headings))] if group else []
            lines += [_line([_escaped(row.name), *map(_cell, row.cells)]) for row in rows]
        lines += ["", _escaped(table.caption), ""]
        lines += [f"Note: {_escaped(note)}\n" for note in table.notes]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(text))


def _line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _cell(cell: TableCell) -> str:
    value = _escaped(cell.value)
    if cell.rank == BEST:
        value = f"**{value}**"
    elif cell.rank == SECOND_BEST:
        value = f"<ins>{value}</ins>"
    return f"{value} {cell.spread}".strip()
