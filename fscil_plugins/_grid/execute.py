"""`fscil grid`: runs the cells that aren't done, and gathers all their results."""

import json
from collections.abc import Sequence
from pathlib import Path

from loguru import logger

from .._engine import Engine
from .._errors import FscilError
from .._files import write_text
from .._job import Preparer
from .._metrics import FINAL
from .._progress import progress
from .._report.build import summary_text, write_report
from .._report.collect import MANIFEST
from .._result import FORMAT, Result, read_result
from .._tensors import load_if_whole
from .._terminal import Table, csv_text, render
from .cells import Cell, describe_point, features_key, make_cells, make_tasks
from .on_ray import check_ray, run_on_ray
from .spec import Spec
from .tasks import run_locally


def _file(cell: Cell) -> str:
    return f"cells/{cell.key}.json"


def _finished(cells: Sequence[Cell], out: Path | None) -> dict[Cell, Result]:
    done = {}
    for cell in cells:
        if out and (out / _file(cell)).exists():
            try:
                done[cell] = read_result(out / _file(cell))
            except FscilError:
                logger.warning("The result of {} is damaged, and will be made again", describe_point(cell.axes))
    return done


def _cached(cell: Cell) -> str:
    """What the cache holds of a cell's trained backbones and features."""
    job, plan, facts = cell.job, cell.job.plans[cell.seed], []
    for encoder in Engine(job.composition, job.setups, job.hardware, cell.seed).encoders:
        extractor, pictures = encoder.extractor, job.source.pictures
        alias = extractor.part.backbone.alias
        if extractor.part.trainer:
            file = extractor.trained_file([pictures[row] for row in plan.train[0]], plan.labels_of(plan.train[0]))
            if (state := load_if_whole(file)) is None:
                facts.append(f"{alias}: to train")
                continue
            extractor.adopt(state)
        cached = encoder.count_cached([pictures[row] for row in plan.labels])
        facts.append(f"{alias}: {'trained, ' * bool(extractor.trained)}{cached} of {len(plan.labels)} images cached")
    return "; ".join(facts)


def preview_grid(spec: Spec, out: Path | None) -> str:
    cells = make_cells(spec, Preparer())
    done = _finished(cells, out)
    tasks = make_tasks([cell for cell in cells if cell not in done])
    states = {cell: f"task {number}" for number, task in enumerate(tasks, 1) for cell in task}
    cached = {key: _cached(cell) for key, cell in {features_key(cell): cell for cell in cells}.items()}
    rows = [
        [
            *("" if value is None else str(value) for value in cell.axes.values()),
            states.get(cell, "done"),
            cached[features_key(cell)],
        ]
        for cell in cells
    ]
    fits = sum(len({m.key for cell in task for m in cell.job.composition.classifiers}) for task in tasks)
    totals = (
        f"{len(cells)} cells: {len(done)} done, {len(states)} to run in {len(tasks)} tasks, with {fits} classifier fits"
    )
    return render(Table([*spec.axes, "state", "cache"], rows, text_columns=len(spec.axes) + 2), "", totals)


def run_grid(spec: Spec, out: Path, executor: str, address: str | None) -> tuple[str, int]:
    """Returns the tables to print, and the number of failed cells."""
    if executor not in ("local", "ray") or (address and executor != "ray"):
        raise FscilError("--executor is local or ray, and --address goes with ray.")
    if executor == "ray":
        check_ray()
    cells = make_cells(spec, Preparer())
    results, failures = _finished(cells, out), {}
    listed = [{"axes": cell.axes, "file": _file(cell)} for cell in cells]
    manifest = {"format": FORMAT, "title": spec.title, "published": spec.published, "cells": listed}
    write_text(out / MANIFEST, json.dumps(manifest, default=str))
    tasks = make_tasks([cell for cell in cells if cell not in results])
    logger.info("{} cells: {} done, {} to run", len(cells), len(results), len(cells) - len(results))
    with progress("Cells", len(cells) - len(results)) as advance:
        for task, answers in run_on_ray(tasks, address) if tasks and executor == "ray" else run_locally(tasks):
            for cell, answer in zip(task, answers, strict=True):
                if isinstance(answer, str):
                    failures[cell] = answer
                    logger.error("{} failed: {}", describe_point(cell.axes), answer)
                else:
                    results[cell] = Result(answer)
                    write_text(out / _file(cell), json.dumps(answer))
            advance(len(task))
    _write_tables(spec, out, cells, results, failures)
    return summary_text(write_report(out)) if results else "No cell succeeded.", len(failures)


def _write_tables(
    spec: Spec, out: Path, cells: Sequence[Cell], results: dict[Cell, Result], failures: dict[Cell, str]
) -> None:
    finals = {cell: results[cell]["runs"][0]["final"] for cell in cells if cell in results}
    rows = [[*cell.axes.values(), *(round(final[key], 4) for key in FINAL)] for cell, final in finals.items()]
    write_text(out / "results.csv", csv_text([[*spec.axes, *FINAL], *rows]))
    (out / "failures.csv").unlink(missing_ok=True)
    if failures:
        causes = [[*cell.axes.values(), failures[cell]] for cell in cells if cell in failures]
        write_text(out / "failures.csv", csv_text([[*spec.axes, "cause"], *causes]))
