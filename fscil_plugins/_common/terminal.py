"""Text and tables for terminals and CSV files. Users' text is never read as markup, a control code or a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    import rich.table

# rich draws a table's borders from eight lines of four characters. This box has only a rule under the header.
_BOX_LINES = (
    "    ",  # top
    "    ",  # header
    " -- ",  # under the header
    "    ",  # body
    "    ",  # between rows
    "    ",  # above the footer
    "    ",  # footer
    "    ",  # bottom
)
_WIDER_THAN_ANY_LINE = 10_000

# Control characters, and the surrogates with which Python holds the bytes of a file name that isn't UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_START_OF_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@attrs.frozen
class TextTable:
    """A table for the terminal. The first `left_aligned` columns are aligned left, and the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_aligned: int = 1


def printable(text: str) -> str:
    """Replace each unprintable character by its escape sequence."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def render(*blocks: str | TextTable) -> str:
    """Return lines and tables as plain text. Nothing is wrapped or cut, so that it can be searched and piped."""
    import rich.console

    console = rich.console.Console(
        file=io.StringIO(),
        width=_WIDER_THAN_ANY_LINE,
        markup=False,
        emoji=False,
        color_system=None,
        force_jupyter=False,
    )
    with console.capture() as captured:
        for block in blocks:
            console.print(printable(block) if isinstance(block, str) else _rich_table(block))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _rich_table(table: TextTable) -> "rich.table.Table":
    import rich.box
    import rich.table

    box = rich.box.Box("\n".join(_BOX_LINES), ascii=True)
    drawn = rich.table.Table(box=box, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        drawn.add_column(printable(name), justify="left" if index < table.left_aligned else "right")
    for row in table.rows:
        drawn.add_row(*map(printable, row))
    return drawn


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Return rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return "".join(_csv_line(row) for row in rows)


def _csv_line(row: Sequence[object]) -> str:
    """The writer quotes a carriage return only if its own line ending has one, so the ending is replaced later."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerow([_without_formula(value) for value in row])
    return text.getvalue().removesuffix("\r\n") + "\n"


def _without_formula(value: object) -> object:
    if isinstance(value, str) and _START_OF_FORMULA.match(value):
        return f"'{value}"
    return value
