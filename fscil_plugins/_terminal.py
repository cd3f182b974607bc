"""Tables and text for terminals and CSV. Users' text is never read as markup, a control code or a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import attrs

_RULE_UNDER_HEADER = "    \n" * 2 + " -- \n" + "    \n" * 5


@attrs.frozen
class Table:
    """The first `text_columns` columns are aligned left, and the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def render(*blocks: str | Table) -> str:
    """Lines and tables as plain text. Nothing is wrapped or cut, so that it can be searched and piped."""
    import rich.box
    import rich.console
    import rich.table

    console = rich.console.Console(
        file=io.StringIO(), width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
    )
    with console.capture() as captured:
        for block in blocks:
            if isinstance(block, str):
                console.print(printable(block))
                continue
            table = rich.table.Table(
                box=rich.box.Box(_RULE_UNDER_HEADER, ascii=True), show_edge=False, pad_edge=False, collapse_padding=True
            )
            for index, name in enumerate(block.header):
                table.add_column(printable(name), justify="left" if index < block.text_columns else "right")
            for row in block.rows:
                table.add_row(*map(printable, row))
            console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""

    def cell(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()
