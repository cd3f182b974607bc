"""All that is checked and prepared before a grid's first cell runs."""

from collections.abc import Sequence

import attrs
from loguru import logger

from .._benchmark.shared_work import SharedWork
from .._common.digests import digest_of
from .._common.errors import listing
from .._common.settings import Role
from .._results.metrics import directions_of
from .._results.provenance import data_of
from .._results.published import keys_for, note_on_unused
from .._results.row_names import axes_text, find_baseline, row_axes, unused_names
from .._results.style import Style
from .cells import Cell, Twins, make_cells, make_tasks
from .executor import Executor
from .grid_file import Grid
from .shards import Shard
from .tuning import Search, plan_searches


@attrs.frozen
class Plan:
    """A grid that is ready to run.

    Attributes:
        cells: its cells, in the grid's order. Those that are tuned have no options chosen yet.
        searches: the tuning of each of those.
        style: how its report is to look. The baseline is a row's label.
    """

    grid: Grid
    cells: list[Cell]
    searches: dict[Cell, Search]
    style: Style

    @property
    def trials(self) -> list[Cell]:
        return [trial for search in self.searches.values() for trial in search.trials]

    def part_for(self, shard: Shard | None) -> "Plan":
        """Return the plan of a shard. The shards take the tasks in turn, and a cell's trials go with it."""
        if shard is None:
            return self
        own = {cell for task in make_tasks(self.cells)[shard.number - 1 :: shard.count] for cell in task}
        searches = {cell: search for cell, search in self.searches.items() if cell in own}
        return attrs.evolve(self, cells=[cell for cell in self.cells if cell in own], searches=searches)

    def work_of(self, cell: Cell) -> str:
        """Return a digest of all that a cell's result depends on, but for the hardware and what its trials find."""
        search = self.searches.get(cell)
        tuning = [self.grid.tune.by, [trial.job.key for trial in search.trials]] if search else None
        return digest_of(cell.job.key, cell.job.settings.as_json(Role.COMPUTATION), tuning)


def make_plan(grid: Grid, shared: SharedWork, executor: Executor) -> Plan:
    cells = list(map(Twins().numbered, make_cells(grid, shared, executor)))
    style = attrs.evolve(grid.style, baseline=_checked_baseline(grid, cells))
    style = style.with_metrics_among(list(directions_of(*(cell.config for cell in cells))))
    _warn_of_unused_entries(grid, cells)
    searches = plan_searches(grid, cells, shared)
    cells = [searches[cell].cell if cell in searches else cell for cell in cells]
    return Plan(grid, cells, {search.cell: search for search in searches.values()}, style)


def _checked_baseline(grid: Grid, cells: Sequence[Cell]) -> str | None:
    if grid.style.baseline is None:
        return None
    rows = [row_axes(cell.axes, cell.config) for cell in cells]
    return find_baseline(grid.style.baseline, {axes_text(axes): axes for axes in rows}, grid.style.names)


def _warn_of_unused_entries(grid: Grid, cells: Sequence[Cell]) -> None:
    """These are no errors, since a flag may have replaced the cells that they were written for."""
    rows = [row_axes(cell.axes, cell.config) for cell in cells]
    rows += [{"plugins": label} for table in grid.published.values() for label in table]
    names = grid.style.names
    switches = {f"{one['name']}.{name}" for cell in cells for one in cell.config["members"] for name in one["options"]}
    for table, keys, others in (("names", names, switches), ("latex", grid.style.latex, names.values())):
        if unused := [key for key in unused_names(rows, keys) if key not in others]:
            logger.warning("[report] has {} for {}, which no row has.", table, listing(f"'{key}'" for key in unused))
    known = [key for cell in cells for key in keys_for(data_of(cell.config), cell.data_name)]
    for note in note_on_unused(list(grid.published), known):
        logger.warning("{}", note)
