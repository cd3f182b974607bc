"""`fscil data`."""

from pathlib import Path
from typing import Annotated

import typer

import fscil_registry as registry

from .._errors import EXPECTED
from .._terminal import printable
from . import flags

app = typer.Typer(help="Download and check data sets, and export protocols as index lists.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="A data set's name.")]


def _status(name: str, root: Path | None) -> str:
    from .._data.source import Source, load_named

    source = Source(load_named(name, root, download=False))
    items = source.data.items
    source.check_present(range(len(items)))
    tests = sum(item.test for item in items)
    return f"{name}: ready, {len(source.data.classes)} classes, {len(items) - tests} training and {tests} test images"


@app.callback(invoke_without_command=True)
def overview(context: typer.Context, root: flags.Root = None) -> None:
    if not context.invoked_subcommand:
        for entry in registry.entries(["dataset"]):
            try:
                print(_status(entry.name, root))
            except EXPECTED as error:
                print(f"{entry.name}: {printable(str(error))}")


@app.command()
def check(name: Name, root: flags.Root = None, index_list: flags.IndexList = None) -> None:
    """Say whether a data set is whole on disk, or what is missing and where to get it."""
    from .._data.lists import read_lists
    from .._data.source import load_named

    print(_status(name, root))
    if index_list:
        lists = read_lists(index_list, load_named(name, root, download=False))
        print("The lists' sessions have", ", ".join(str(len(session)) for session in lists.sessions), "images")


@app.command()
def download(name: Name, root: flags.Root = None) -> None:
    """Fetch what is public of a data set, with its standard lists, and check it."""
    from .._data.source import dataset_plugin, default_root

    plugin, folder = dataset_plugin(name), root or default_root()
    try:
        plugin.load(folder)
    except FileNotFoundError:
        plugin.download(folder)
    plugin.standard_lists(folder)
    print(_status(name, root))


@app.command()
def export(
    dataset: Annotated[str, typer.Argument(metavar="NAME|FOLDER|FILE")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the lists, which --index-list reads.")],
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
    seed: Annotated[int, typer.Option(help="The seed of the split, the draw and the class order.")] = 0,
    skip_damaged: flags.SkipDamaged = False,
) -> None:
    """Write a protocol's sessions and test set as index lists."""
    from .._data.lists import write_lists
    from .._data.protocol import make_plan
    from .._data.source import Source, benchmark_of
    from .._settings import Settings

    values = flags.given(dataset=dataset, root=root, protocol=protocol, index_list=index_list, base=base, ways=ways)
    values |= flags.given(shots=shots, sessions=sessions, base_shots=base_shots, draw=draw, class_order=class_order)
    settings = Settings(**values, seeds=(seed,), skip_damaged=skip_damaged)
    source = Source.open(settings)
    plan = make_plan(source.data, benchmark_of(settings), source.lists(settings), settings, seed)
    write_lists(out, source.data, plan.train, plan.test)
    print(f"Wrote {len(plan.train)} sessions and {len(plan.test)} test items to {out}")
