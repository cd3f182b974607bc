"""`fscil run`, `fscil grid` and `fscil report`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from loguru import logger

from . import flags


def run(
    plugins: flags.Plugins = None,
    preset: flags.Preset = None,
    classifiers: Annotated[str | None, typer.Option(metavar="LIST", help="In place of the preset's own.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings, which yield to flags.")] = None,
    dataset: flags.Dataset = None,
    root: flags.Root = None,
    protocol: flags.Protocol = None,
    index_list: flags.IndexList = None,
    base: flags.Base = None,
    ways: flags.Ways = None,
    shots: flags.Shots = None,
    sessions: flags.Sessions = None,
    base_shots: flags.BaseShots = None,
    draw: flags.Draw = None,
    class_order: flags.ClassOrder = None,
    seeds: flags.Seeds = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    skip_damaged: flags.SkipDamaged = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the result and a report here.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Run a benchmark: a base session, then few-shot sessions, each tested on all classes so far."""
    options = flags.parse_assignments(assignments)
    from .._run import run as run_benchmark

    result = run_benchmark(
        plugins,
        preset=preset,
        classifiers=classifiers,
        config=config,
        dataset=dataset,
        root=root,
        protocol=protocol,
        index_list=index_list,
        base=base,
        ways=ways,
        shots=shots,
        sessions=sessions,
        base_shots=base_shots,
        draw=draw,
        class_order=class_order,
        seeds=seeds,
        options=options,
        device=device,
        precision=precision,
        skip_damaged=skip_damaged or None,
        out=out,
    )
    print(json.dumps(result) if as_json else result)


def grid(
    file: Annotated[str, typer.Argument(metavar="FILE.toml|STUDY", help="A grid file, or a shipped study's name.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For results. Give it again to resume.")] = None,
    executor: Annotated[str, typer.Option(metavar="local|ray", help="Where the cells run.")] = "local",
    address: Annotated[str | None, typer.Option(help="An existing Ray cluster. Default: Ray on this machine.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the cells and show the plan.")] = False,
    dataset: flags.Dataset = None,
    root: flags.Root = None,
    protocol: flags.Protocol = None,
    index_list: flags.IndexList = None,
    base: flags.Base = None,
    ways: flags.Ways = None,
    shots: flags.Shots = None,
    sessions: flags.Sessions = None,
    base_shots: flags.BaseShots = None,
    draw: flags.Draw = None,
    class_order: flags.ClassOrder = None,
    seeds: flags.Seeds = None,
    assignments: flags.Set = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    skip_damaged: flags.SkipDamaged = False,
) -> None:
    """Run every combination of a grid's axes, and report on them. Flags replace the file's settings and axes."""
    from .._grid.spec import read_grid

    overrides = flags.given(dataset=dataset, root=root, protocol=protocol, index_list=index_list, seeds=seeds)
    overrides |= flags.given(base=base, ways=ways, shots=shots, sessions=sessions, base_shots=base_shots, draw=draw)
    overrides |= flags.given(class_order=class_order, device=device, precision=precision)
    overrides |= flags.given(skip_damaged=skip_damaged or None, set=flags.parse_assignments(assignments))
    spec = read_grid(file, overrides)

    from .._grid.execute import preview_grid, run_grid

    if dry_run:
        print(preview_grid(spec, out))
        return
    if out is None:
        raise typer.BadParameter("give a folder for the results", param_hint="--out")
    summary, failures = run_grid(spec, out, executor, address)
    print(summary)
    if failures:
        logger.error("{} cells failed. Their causes are in {}", failures, out / "failures.csv")
        raise typer.Exit(1)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of runs' or a grid's results.")],
) -> None:
    """Make the page, tables and figures again from a folder's result files."""
    from .._report.build import summary_text, write_report

    print(summary_text(write_report(folder)))
