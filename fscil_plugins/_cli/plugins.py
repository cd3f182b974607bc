"""`fscil plugins`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import fscil_registry as registry

from .._errors import FscilError
from .._terminal import Table, render
from . import flags


def _list(as_json: bool) -> None:
    from .._catalogue import describe

    described = [describe(entry) for entry in registry.entries()]
    rows = [
        [
            entry["kind"],
            entry["name"],
            f"{entry['package']} {entry['version']}",
            f"BROKEN: {entry['error']}" if entry["error"] else entry["summary"],
        ]
        for entry in described
    ]
    print(json.dumps(described) if as_json else render(Table(["kind", "name", "package", "summary"], rows, 4)))


def _blocks(entry: dict[str, Any]) -> list[str | Table]:
    from .._catalogue import typed

    heading = (
        f"{entry['name']} ({entry['kind']}, {entry['package'] or 'a file'} {entry['version']}): {entry['summary']}"
    )
    blocks: list[str | Table] = [heading, "", *entry["details"].splitlines()]
    blocks += [f"Paper: {entry['paper']}"] if entry.get("paper") else []
    if options := entry.get("options"):
        rows = [[o["name"], typed(o["default"]), f"{o['help']} ({o['type']})".strip()] for o in options]
        blocks += ["", Table(["option", "default", "meaning"], rows, 3)]
    return [*blocks, ""]


def _show(name: str, as_json: bool) -> None:
    from .._catalogue import describe, describe_plugin
    from .._loading import from_file, is_file_reference

    described = [describe(entry) for entry in registry.entries() if entry.name == name]
    if is_file_reference(name):
        origin = from_file(name)
        about = {"name": origin.name, "kind": origin.kind, "package": origin.package, "version": origin.version}
        described = [about | describe_plugin(origin) | {"error": None}]
    if not described:
        raise FscilError(f"Unknown plugin '{name}'. {registry.suggest(name, (e.name for e in registry.entries()))}")
    for error in filter(None, (entry["error"] for entry in described)):
        raise FscilError(error)
    print(json.dumps(described) if as_json else render(*(block for entry in described for block in _blocks(entry))))


def _check(name: str, options: dict[str, str], root: Path | None) -> None:
    from loguru import logger

    from ..testing import check_plugin, checks_for

    logger.remove()
    failed = False
    for check in checks_for(name):
        try:
            check_plugin(name, check, options=options, root=root)
            print(f"ok      {check}", flush=True)
        except AssertionError as error:
            failed = True
            print(render(f"FAILED  {error}"), flush=True)
    if failed:
        raise typer.Exit(1)


def plugins(
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME | new NAME | check NAME]")] = None,
    kind: Annotated[str, typer.Option(help="For new: the kind of plugin.")] = "classifier",
    assignments: Annotated[list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="For check.")] = None,
    root: flags.Root = None,
    as_json: flags.Json = False,
) -> None:
    """List the installed plugins, show one's options, start a new one, or check one against the contract."""
    match words or []:
        case []:
            _list(as_json)
        case ["new", name]:
            from .._scaffold import write_package

            write_package(name, kind, Path(name))
            print(f"Wrote ./{name}. Next:\n  pip install -e ./{name}\n  fscil plugins check {name}")
        case ["check", name]:
            _check(name, flags.parse_assignments(assignments), root)
        case [name] if name not in ("new", "check"):
            _show(name, as_json)
        case _:
            raise FscilError("After `fscil plugins`, give nothing, NAME, new NAME, or check NAME.")
