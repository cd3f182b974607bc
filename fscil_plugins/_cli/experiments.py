"""The commands `fscil run`, `fscil grid`, `fscil report` and `fscil features`."""

import gc
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from loguru import logger

from .._common.settings import Role, Settings, settings_with
from . import flags
from .unwritten import showing_unwritten

_NOT_FOR_FEATURES = ("classifiers", "metrics", "validate", "validation_dataset")

Baseline = Annotated[
    str | None, typer.Option(metavar="METHOD", help="The method that the others are compared with, for p-values.")
]


@flags.with_settings(settings_with(*Role))
def run(
    *,
    settings: dict[str, Any],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of settings, or a result.json. Flags override it.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the result and a report here.")] = None,
    export_weights: Annotated[
        Path | None, typer.Option(metavar="FILE.pth", help="Write the trained network here, for `checkpoint` to load.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Run a benchmark: a base session, then few-shot sessions, each tested on all classes so far."""
    from .._benchmark.run import run as run_benchmark

    def show(result: object) -> None:
        print(json.dumps(result) if as_json else result)

    with showing_unwritten(show):
        show(run_benchmark(config=config, out=out, export_weights=export_weights, force=force, **settings))


@flags.with_settings(["preset", *settings_with(Role.DATA, Role.COMPUTATION, Role.OTHER)])
def grid(
    file: Annotated[str, typer.Argument(metavar="FILE.toml|STUDY", help="A grid file, or the name of a study.")],
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the results here. Give it again to resume.")
    ] = None,
    executor: Annotated[str, typer.Option(metavar="local|ray", help="Where the cells run.")] = "local",
    address: Annotated[
        str | None, typer.Option(help="The address of a Ray cluster. Without it, Ray starts on this machine.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="K/N", help="Run the Kth of N parts of the grid. All may share one --out.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the cells and show the plan.")] = False,
    baseline: Baseline = None,
    force: flags.Force = False,
    settings: dict[str, Any],
) -> None:
    """Run every combination of a grid's axes, and report on them. Flags override the file's settings and axes."""
    from .._grid.grid_file import read_grid
    from .._grid.shards import Shard

    part = None if shard is None else Shard.parse(shard)
    checked_grid = read_grid(file, settings, baseline)  # This comes before the imports below, which take seconds.
    from .._grid.executor import Executor

    if dry_run:
        from .._grid.preview import preview_grid

        print(preview_grid(checked_grid, out, Executor(executor, address), part))
        return
    if out is None:
        raise typer.BadParameter("give a folder for the results", param_hint="--out")
    from .._grid.execute import run_grid

    with showing_unwritten(print):
        summary = run_grid(checked_grid, out, Executor(executor, address), shard=part, force=force)
    print(summary.text)
    if summary.failures:
        logger.error("{} cells failed. The first: {}", summary.failures, summary.causes[0])
        raise typer.Exit(1)


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder with results of runs and grids, at any depth.")
    ],
    baseline: Baseline = None,
    metrics: Annotated[str | None, typer.Option(metavar="LIST", help="The columns of the main table.")] = None,
    spread: Annotated[str | None, typer.Option(metavar="interval|std", help="What follows a mean.")] = None,
    force: flags.Force = False,
) -> None:
    """Make the page, tables and figures again from a folder's result files."""
    from .._results.folders import outputs_in
    from .._results.report import summary_text, write_report

    # The results are millions of lasting objects, and going through them would take a seventh of the time.
    gc.disable()
    try:
        tables = write_report(outputs_in(folder, force), baseline=baseline, metrics=metrics, spread=spread)
    finally:
        gc.enable()
    print(summary_text(tables))


@flags.with_settings([name for name in settings_with(*Role) if name not in _NOT_FOR_FEATURES])
def features(
    *,
    out: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The file to write.")],
    force: flags.Force = False,
    settings: dict[str, Any],
) -> None:
    """Encode a data set's images once, and write the features file that --dataset reads."""
    from .._benchmark.features_export import export_features

    data = export_features(Settings(**settings), out, force=force)
    assert data.features is not None
    images, dimensions = data.features.shape
    print(f"Wrote {images} images of {len(data.classes)} classes, with {dimensions} features each, to {out}")
