"""All that is checked and prepared before a grid's first cell runs."""

from collections.abc import Sequence

import attrs
from loguru import logger

from .._benchmark.shared_work import SharedWork
from .._common.errors import listing
from .._results.provenance import data_of
from .._results.published import published_rows
from .._results.row_names import axes_text, find_baseline, row_axes, unused_names
from .cells import Cell, Twins, make_cells
from .executor import Executor
from .grid_file import Grid
from .tuning import Search, plan_searches


@attrs.frozen
class Plan:
    """A grid that is ready to run.

    Attributes:
        cells: its cells, in the grid's order. Those that are tuned have no options chosen yet.
        searches: the tuning of each of those.
        baseline: the label of the row that its report compares the others with, if the grid names one.
    """

    grid: Grid
    cells: list[Cell]
    searches: dict[Cell, Search]
    baseline: str | None

    @property
    def trials(self) -> list[Cell]:
        return [trial for search in self.searches.values() for trial in search.trials]


def make_plan(grid: Grid, shared: SharedWork, executor: Executor) -> Plan:
    cells = list(map(Twins().numbered, make_cells(grid, shared, executor)))
    baseline = _checked_baseline(grid, cells)
    _warn_of_unused_entries(grid, cells)
    searches = plan_searches(grid, cells, shared)
    cells = [searches[cell].cell if cell in searches else cell for cell in cells]
    return Plan(grid, cells, {search.cell: search for search in searches.values()}, baseline)


def _checked_baseline(grid: Grid, cells: Sequence[Cell]) -> str | None:
    if grid.baseline is None:
        return None
    rows = [row_axes(cell.axes, cell.config) for cell in cells]
    return find_baseline(grid.baseline, {axes_text(axes): axes for axes in rows}, grid.names)


def _warn_of_unused_entries(grid: Grid, cells: Sequence[Cell]) -> None:
    """These are no errors, since a flag may have replaced the cells that they were written for."""
    rows = [row_axes(cell.axes, cell.config) for cell in cells]
    rows += [{"plugins": label} for table in grid.published.values() for label in table]
    if unused := unused_names(rows, grid.names):
        logger.warning("[report] has names for {}, which no row has.", listing(f"'{key}'" for key in unused))
    tested = [data_of(cell.config) for cell in cells if not cell.job.settings.validate]
    if grid.published and tested and not any(published_rows(grid.published, data) for data in tested):
        logger.warning("The published figures are for {}, which no cell runs on.", listing(grid.published))
