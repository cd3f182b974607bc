"""Chooses a cell's options on validation. Each candidate is tried in a trial, which is a cell under `validate`."""

import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._benchmark.config_file import relative_to_folder
from .._benchmark.job import Job, prepare
from .._benchmark.shared_work import SharedWork
from .._common.conversion import as_json, as_typed, plain_values
from .._common.errors import FscilError, listing
from .._common.options import Option, options_of
from .._plugins.member import Member
from .._results.metrics import badness, directions_of
from .._results.result import Result
from .cells import Cell, Twins, point_text
from .grid_file import Grid
from .tasks import Failure
from .tuned import Tuned

_KINDS_WITHOUT_EFFECT = ("metric", "observer")


@attrs.frozen(eq=False)
class Search:
    """One cell's tuning.

    Attributes:
        cell: the cell before its options are chosen. It is never run, and so never has a result.
        trials: one for each combination of the tuned options.
        shared: what the cell was prepared with.
    """

    cell: Cell
    trials: list[Cell]
    shared: SharedWork

    def winner(self, outcomes: Mapping[Cell, Result | Failure]) -> Cell | Failure:
        """Return the cell with the options of its best trial. Of equally good trials, the first wins."""
        untuned = self.cell.tuned
        assert untuned
        scores = {}
        causes = []
        for trial in self.trials:
            outcome = outcomes[trial]
            if isinstance(outcome, Failure):
                causes.append(outcome.cause)
            else:
                scores[trial] = outcome["runs"][0]["final"][untuned.by]
        if not scores:
            return Failure(f"Every trial on validation failed. The first: {causes[0]}", "")

        direction = directions_of(self.cell.config)[untuned.by]
        least_badness = min(badness(direction, score) for score in scores.values())
        best = [trial for trial, score in scores.items() if badness(direction, score) == least_badness]
        tuned = attrs.evolve(
            untuned,
            chosen=_values_in(best[0].job, untuned.options),
            trials=[{"options": _values_in(one.job, untuned.options), "score": scores.get(one)} for one in self.trials],
            at_edge=[key for key, values in untuned.options.items() if _is_at_edge(key, values, best)],
        )
        tuned = attrs.evolve(tuned, notes=_notes_on(tuned, self.cell.job))
        job = prepare(attrs.evolve(self.cell.job.settings, set=best[0].job.settings.set), self.shared)
        return attrs.evolve(self.cell, job=job, tuned=tuned)


def plan_searches(grid: Grid, cells: Sequence[Cell], shared: SharedWork) -> dict[Cell, Search]:
    """Prepare the trials of each cell that has a tuned option, so that a mistake in any stops the grid at its start."""
    searches = {}
    twins = Twins()
    for cell in cells:
        try:
            if lists := grid.tune.lists_for(cell.job.settings.set):
                searches[cell] = _plan_search(grid, cell, lists, shared, twins)
        except FscilError as error:
            raise FscilError(f"In tuning the cell {point_text(cell.axes)}: {error}") from error
    return searches


def _plan_search(grid: Grid, cell: Cell, lists: dict[str, list[Any]], shared: SharedWork, twins: Twins) -> Search:
    by = _checked_figure(grid.tune.by, cell)
    for key in lists:
        _member_and_option(cell.job, key)
    settings = cell.job.settings
    trials = []
    for values in itertools.product(*lists.values()):
        typed = dict(zip(lists, values, strict=True))
        options = {key: relative_to_folder(key, value, grid.folder) for key, value in typed.items()}
        job = prepare(attrs.evolve(settings, validate=True, set=settings.set | options), shared)
        trials.append(twins.numbered(Cell(cell.axes | typed, job, cell.on_cluster, is_trial=True)))

    tuned = Tuned(by=by, options={key: _converted_list(key, len(lists[key]), trials) for key in lists})
    if settings.holds_out_classes:
        tuned = attrs.evolve(tuned, held_out=trials[0].job.data_digest)
    return Search(attrs.evolve(cell, tuned=tuned), trials, shared)


def _checked_figure(typed: str, cell: Cell) -> str:
    figures = directions_of(cell.config)
    for name in (typed, typed.lower().replace("-", "_")):
        if name in figures:
            return name
    raise FscilError(
        f"There is no figure '{typed}' to choose by. {registry.suggest(typed, figures)} A metric plugin's figure needs "
        "that plugin in the setting `metrics`."
    )


def _member_and_option(job: Job, key: str) -> tuple[Member[Any], Option]:
    alias, _, name = key.rpartition(".")
    for member in job.composition.members:
        if member.alias == alias and member.kind not in _KINDS_WITHOUT_EFFECT:
            return member, options_of(member.plugin_class.cls)[name]
    raise FscilError(f"'{key}' is no part of the method, so it can't be tuned. Make it an axis.")


def _value_in(job: Job, key: str) -> Any:
    """Return an option's value as its plugin has converted it, in JSON."""
    member, option = _member_and_option(job, key)
    value = getattr(member.plugin, option.name)
    has_paths = any(isinstance(item, Path) for item in plain_values(value))
    return job.with_typed_paths(as_json(value)) if has_paths else as_json(value)


def _values_in(job: Job, keys: Mapping[str, object]) -> dict[str, Any]:
    return {key: _value_in(job, key) for key in keys}


def _converted_list(key: str, length: int, trials: Sequence[Cell]) -> list[Any]:
    values = [_value_in(trial.job, key) for trial in trials]
    distinct = {json.dumps(value): value for value in values}
    if len(distinct) < length:
        raise FscilError(f"[tune] has values of '{key}' that results can't tell apart.")
    return list(distinct.values())


def _is_at_edge(key: str, values: Sequence[Any], best_trials: Sequence[Cell]) -> bool:
    """Say whether a better value may lie beyond a list of numbers. None does past the option's own bounds."""
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    if len(numbers) < 2:
        return False
    _, option = _member_and_option(best_trials[0].job, key)
    edges = [edge for edge in (min(numbers), max(numbers)) if edge not in (option.least, option.most)]
    best_values = [_value_in(trial.job, key) for trial in best_trials]
    return any(all(value == edge for value in best_values) for edge in edges)


def _notes_on(tuned: Tuned, job: Job) -> list[str]:
    notes = [f"The tuned {key}={as_typed(tuned.chosen[key])} lies at the edge of its list." for key in tuned.at_edge]
    scores = [trial["score"] for trial in tuned.trials]
    if None in scores:
        failed = [point_text(trial["options"]) for trial in tuned.trials if trial["score"] is None]
        notes.append(f"These trials failed on validation, and couldn't be chosen: {listing(failed)}.")
    elif len(scores) > 1 and len(set(scores)) == 1:
        notes.append(f"All values of {listing(tuned.options)} had the same {tuned.by}, so the first were taken.")
    if tuned.held_out and not job.settings.validate:
        source = f" of {job.settings.validation_dataset}" if job.settings.validation_dataset else ""
        names = listing(job.opened.held_out_names)
        notes.append(job.with_typed_paths(f"Tuned options were chosen on held-out classes{source}: {names}."))
    if job.settings.validate:
        notes.append("Tuned options were chosen on these same sessions, which flatters their figures.")
    return notes
