"""The command `fscil data`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fscil_registry as registry

from .._common.cache import keeping_data
from .._common.errors import USER_ERRORS, FscilError
from .._common.files import check_writable
from .._common.settings import Role, Settings, settings_with
from .._common.terminal import printable
from . import flags

if TYPE_CHECKING:
    from .._data.items import Data

app = typer.Typer(help="Download and check data sets, and export protocols as index lists.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="A data set's name, or FILE.py:Class.")]


@app.callback(invoke_without_command=True)
def overview(context: typer.Context, root: flags.Root = None) -> None:
    if context.invoked_subcommand:
        return
    for entry in registry.entries(["dataset"]):
        try:
            _check_and_print(entry.name, root, None)
        except USER_ERRORS as error:
            print(f"{entry.name}: {printable(str(error))}")


@app.command()
def check(
    name: Name, root: flags.Root = None, index_list: flags.IndexList = None, assignments: flags.Set = None
) -> None:
    """Say whether a data set is whole on disk, or what is missing and where to get it."""
    from .._data.index_lists import read_index_lists

    data = _check_and_print(name, root, assignments)
    if index_list:
        sizes = ", ".join(str(len(session)) for session in read_index_lists(index_list, data).sessions)
        print(f"The lists' sessions have {sizes} images")


@app.command()
def download(name: Name, root: flags.Root = None, assignments: flags.Set = None) -> None:
    """Download the public part of a data set, with its standard lists, and check it."""
    from .._benchmark.datasets import dataset_member, default_root, load_or_download

    plugin = dataset_member(name, flags.parse_assignments(assignments)).plugin
    folder = root or default_root()
    with keeping_data():
        load_or_download(plugin, folder)
        plugin.standard_lists(folder)
        _check_and_print(name, root, assignments)


@app.command()
@flags.with_settings([*(name for name in settings_with(Role.DATA) if name != "dataset"), "set"])
def export(
    dataset: Annotated[str, typer.Argument(metavar="NAME|FOLDER|FILE")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the lists here, for --index-list to read.")],
    *,
    settings: dict[str, Any],
    seed: Annotated[int, typer.Option(help="The seed of the split, the draw and the class order.")] = 0,
    force: flags.Force = False,
) -> None:
    """Write a protocol's sessions and test set as index lists."""
    from .._benchmark.shared_work import SharedWork
    from .._data.index_lists import write_index_lists

    checked = Settings(dataset=dataset, seeds=(seed,), **settings)
    if checked.shots == 0:
        raise FscilError("Index lists name a session's classes by their shots, so they need some.")
    check_writable(out / "session_1.txt")
    with SharedWork() as shared:
        opened = shared.run_data(checked, shared.data_plugins(checked, checked.set))
        split = shared.split(checked, opened, seed)
    write_index_lists(out, opened.data_for(checked), split.train, split.test, force=force)
    print(f"Wrote {len(split.train)} sessions and {len(split.test)} test items to {out}")


def _check_and_print(name: str, root: Path | None, assignments: list[str] | None) -> "Data":
    """Open a data set plugin without downloading it, check that it has all its files, and print its size."""
    from .._benchmark.datasets import dataset_member, load_installed
    from .._data.items import check_files_exist

    member = dataset_member(name, flags.parse_assignments(assignments))
    data = load_installed(member, root, may_download=False)
    check_files_exist(data.items)
    tests = sum(item.test for item in data.items)
    print(f"{name}: ready, {len(data.classes)} classes, {len(data.items) - tests} training and {tests} test images")
    return data
