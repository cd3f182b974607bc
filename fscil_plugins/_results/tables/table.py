"""A table before it is put into any format."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ..metrics import badness
from ..result import format_figure, format_spread

BEST = 1
SECOND_BEST = 2


@attrs.frozen
class TableCell:
    """One figure or text of a table. `spread` follows its `value`, and `rank` is `BEST`, `SECOND_BEST` or None."""

    value: str
    spread: str = ""
    rank: int | None = None

    @property
    def text(self) -> str:
        return f"{self.value} {self.spread}".strip()


# A row's name, with its cells.
Row = tuple[str, Sequence[TableCell]]


@attrs.frozen
class ResultTable:
    """A table of measured rows, below which published ones may stand apart."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    published_rows: Sequence[Row] = ()

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, *self.published_rows]


def interval_cell(summary: Mapping[str, Any], rank: int | None = None) -> TableCell:
    return TableCell(format_figure(summary["mean"]), format_spread(summary), rank)


def figure_cells(figures: Sequence[float | None]) -> list[TableCell]:
    return [TableCell(format_figure(figure)) for figure in figures]


def ranked_column(summaries: Sequence[Mapping[str, Any]], direction: str) -> list[TableCell]:
    """Figures that print the same share a rank. One figure gets no rank, and two get only the first."""
    means = [summary["mean"] for summary in summaries]
    scores = [None if mean is None else badness(direction, round(mean, 2)) for mean in means]
    present = [score for score in scores if score is not None]
    ranks = (BEST, SECOND_BEST)[: len(present) - 1]
    rank_of: dict[float | None, int] = dict(zip(sorted(set(present)), ranks, strict=False))
    return [interval_cell(summary, rank_of.get(score)) for summary, score in zip(summaries, scores, strict=True)]


def rows_of(names: Sequence[str], columns: Sequence[Sequence[TableCell]]) -> list[Row]:
    return [(name, [column[index] for column in columns]) for index, name in enumerate(names)]
