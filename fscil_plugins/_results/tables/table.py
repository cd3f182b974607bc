"""A table before it is put into any format."""

import itertools
from collections.abc import Sequence

import attrs

from ..metrics import badness
from ..result import format_figure
from ..sections import Summary

BEST = 1
SECOND_BEST = 2
TICK = "\u2713"


@attrs.frozen
class TableCell:
    """One figure or text of a table. `spread` follows its `value`, and `rank` is `BEST`, `SECOND_BEST` or None."""

    value: str
    spread: str = ""
    rank: int | None = None

    @property
    def text(self) -> str:
        return f"{self.value} {self.spread}".strip()


@attrs.frozen
class Heading:
    """What stands above a column. Neighbours that have one `group` share a heading above their own."""

    name: str
    group: str = ""

    @property
    def text(self) -> str:
        return f"{self.group} {self.name}".strip()


@attrs.frozen
class Row:
    """A row's name and its cells.

    Attributes:
        label: the label of its method, by which it gets its name in LaTeX and is picked out on the page.
        group: a heading that it shares with its neighbours.
        is_published: whether it stands apart, below the measured rows.
    """

    name: str
    cells: Sequence[TableCell]
    label: str | None = attrs.field(default=None, kw_only=True)
    group: str = attrs.field(default="", kw_only=True)
    is_published: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen(kw_only=True)
class ResultTable:
    """A table.

    Attributes:
        key: the name of its LaTeX file and of its label.
        corner: what stands above the rows' names.
        notes: what stands under it.
    """

    key: str
    title: str
    caption: str
    headings: Sequence[Heading]
    rows: Sequence[Row]
    corner: str = "method"
    notes: Sequence[str] = ()

    @property
    def header(self) -> list[str]:
        """The headings on one line."""
        return [self.corner, *(heading.text for heading in self.headings)]


def groups_of(headings: Sequence[Heading]) -> list[tuple[str, int]]:
    """Return each group of neighbouring headings, with their number."""
    return [(group, len(list(some))) for group, some in itertools.groupby(headings, lambda heading: heading.group)]


def plain_headings(names: Sequence[object]) -> list[Heading]:
    return [Heading(str(name)) for name in names]


def summary_cell(summary: Summary, rank: int | None = None) -> TableCell:
    """Runs that all agree have no spread to show."""
    spread = f"± {summary['spread']:.2f}" if summary["spread"] else ""
    return TableCell(format_figure(summary["mean"]), spread, rank)


def figure_cells(figures: Sequence[float | None]) -> list[TableCell]:
    return [TableCell(format_figure(figure)) for figure in figures]


def summary_column(summaries: Sequence[Summary], direction: str | None) -> list[TableCell]:
    """Figures that print the same share a rank. One figure gets no rank, two get only the first, and none does
    without a direction."""
    means = [summary["mean"] for summary in summaries]
    scores = [None if mean is None or direction is None else badness(direction, round(mean, 2)) for mean in means]
    present = [score for score in scores if score is not None]
    ranks = (BEST, SECOND_BEST)[: len(present) - 1]
    rank_of: dict[float | None, int] = dict(zip(sorted(set(present)), ranks, strict=False))
    return [summary_cell(summary, rank_of.get(score)) for summary, score in zip(summaries, scores, strict=True)]
