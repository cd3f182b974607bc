"""Shows what a grid would do, without doing it."""

from collections.abc import Sequence
from pathlib import Path

from .._benchmark.shared_work import SharedWork
from .._common.terminal import TextTable, render
from .._data.items import images_of
from .._engine.encoding.feature_encoder import FeatureEncoder
from .._engine.networks.training_session import TrainingSession
from .cells import Cell, Task, make_tasks
from .executor import Executor
from .folder import Progress, files_of_earlier_grid, read_progress
from .grid_file import Grid
from .plan import Plan, make_plan
from .shards import Shard


def preview_grid(grid: Grid, folder: Path | None, executor: Executor, shard: Shard | None = None) -> str:
    """Return a table of the cells, with the task of each and what the cache holds for it."""
    with SharedWork() as shared:
        plan = make_plan(grid, shared, executor).part_for(shard)
        trial_progress = _progress_of(plan.trials, folder)
        cells = [_with_known_winner(plan, cell, trial_progress) for cell in plan.cells]
    progress = _progress_of([cell for cell in cells if cell not in plan.searches], folder)
    finished = progress.finished
    tasks = make_tasks([cell for cell in cells if cell not in finished])
    states = {cell: f"task {number}" for number, task in enumerate(tasks, start=1) for cell in task}
    for cell, search in plan.searches.items():
        if cell in states:
            states[cell] += f", after {sum(trial not in trial_progress.finished for trial in search.trials)} trials"

    cache_texts: dict[str, str] = {}
    rows = []
    for cell in cells:
        if cell.features_key not in cache_texts:
            cache_texts[cell.features_key] = _cache_text(cell)
        values = ["" if value is None else str(value) for value in cell.axes.values()]
        rows.append([*values, states.get(cell, "done"), cache_texts[cell.features_key]])

    header = [*grid.axes, "state", "cache"]
    lines = []
    if plan.trials:
        done = len(trial_progress.finished)
        lines.append(f"{len(plan.trials)} trials: {done} done, {len(plan.trials) - done} to run")
        lines += trial_progress.explanations("trial")
    lines.append(
        f"{len(cells)} cells: {len(finished)} done, {len(states)} to run in {len(tasks)} tasks, "
        f"with {_count_fits(tasks)} classifier fits"
    )
    return render(TextTable(header, rows, left_aligned=len(header)), "", *lines, *progress.explanations())


def _progress_of(cells: Sequence[Cell], folder: Path | None) -> Progress:
    return read_progress(folder, cells, files_of_earlier_grid(folder)) if folder else Progress()


def _with_known_winner(plan: Plan, cell: Cell, trial_progress: Progress) -> Cell:
    """Return a cell with its chosen options if all its trials are done, and else as it is."""
    search = plan.searches.get(cell)
    if search is None or not all(trial in trial_progress.finished for trial in search.trials):
        return cell
    winner = search.winner(trial_progress.finished)
    return winner if isinstance(winner, Cell) else cell


def _count_fits(tasks: Sequence[Task]) -> int:
    fits = 0
    for task in tasks:
        fits += len({classifier.learning_key for cell in task for classifier in cell.job.composition.classifiers})
    return fits


def _cache_text(cell: Cell) -> str:
    """Say what the cache holds of a cell's trained backbones and features."""
    job = cell.job
    if job.settings.fresh:
        return "ignored"
    engine = job.engine(cell.seed)
    return "; ".join(f"{encoder.network.branch.alias}: {_branch_text(cell, encoder)}" for encoder in engine.encoders)


def _branch_text(cell: Cell, encoder: FeatureEncoder) -> str:
    data = cell.job.data
    has_trainer = encoder.network.branch.trainer is not None
    if has_trainer:
        split = cell.split
        rows = split.train[0]
        session = TrainingSession(images_of(data, rows), split.labels_of(rows), split.base_classes, split.total_classes)
        if not encoder.network.load_cached_training(session):
            return "to train"
    images = images_of(data, cell.split.rows)
    cached = f"{encoder.count_cached(images)} of {len(images)} images cached"
    if encoder.network.branch.trains_in_sessions:
        return f"in the base session trained, {cached}"
    return f"trained, {cached}" if has_trainer else cached
