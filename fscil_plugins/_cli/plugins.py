"""The command `fscil plugins`."""

import json
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer
from loguru import logger

import fscil_registry as registry

from .._common.conversion import as_typed
from .._common.environment import shows_tracebacks
from .._common.errors import FscilError
from .._common.references import is_file_reference
from .._common.terminal import TextTable, render
from . import flags


def plugins(
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME | new NAME | check NAME]")] = None,
    kind: Annotated[str, typer.Option(help="The kind of plugin that `new` writes.")] = "classifier",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Set an option for `check`.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="LIST", help="The backbone that `check` runs it on, with any trainers.")
    ] = None,
    root: flags.Root = None,
    as_json: flags.Json = False,
) -> None:
    """List the installed plugins, show one's options, start a new one, or check one against the contract."""
    match words or []:
        case []:
            _list(as_json)
        case ["new", name]:
            _new(name, kind)
        case ["check", name]:
            _check(name, flags.parse_assignments(assignments), backbone, root)
        case [name] if name not in ("new", "check"):
            _show(name, as_json)
        case _:
            raise FscilError("After `fscil plugins`, give nothing, NAME, new NAME, or check NAME.")


def _list(as_json: bool) -> None:
    from .._authoring.catalogue import describe_entry

    descriptions = [describe_entry(entry) for entry in registry.entries()]
    if as_json:
        print(json.dumps(descriptions))
        return
    rows = []
    for description in descriptions:
        package = f"{description['package']} {description['version']}"
        summary = f"BROKEN: {description['error']}" if description["error"] else description["summary"]
        rows.append([description["kind"], description["name"], package, summary])
    print(render(TextTable(["kind", "name", "package", "summary"], rows, left_aligned=4)))


def _show(name: str, as_json: bool) -> None:
    descriptions = _descriptions_of(name)
    if errors := [description["error"] for description in descriptions if description["error"]]:
        raise FscilError(errors[0])
    if as_json:
        print(json.dumps(descriptions))
        return
    print(render(*[block for description in descriptions for block in _page_of(description)]))


def _descriptions_of(name: str) -> list[dict[str, Any]]:
    """Describe all that has this name. A trainer and its preset may share one."""
    from .._authoring.catalogue import describe_entry, describe_file

    if is_file_reference(name):
        return [describe_file(name)]
    descriptions = [describe_entry(entry) for entry in registry.entries() if entry.name == name]
    if not descriptions:
        hint = registry.suggest(name, (entry.name for entry in registry.entries()))
        raise FscilError(f"Unknown plugin '{name}'. {hint}")
    return descriptions


def _page_of(description: dict[str, Any]) -> list[str | TextTable]:
    origin = f"{description['kind']}, {description['package'] or 'a file'} {description['version']}".strip()
    blocks: list[str | TextTable] = [f"{description['name']} ({origin}): {description['summary']}", ""]
    blocks += description["details"].splitlines()
    if description.get("paper"):
        blocks.append(f"Paper: {description['paper']}")
    if description.get("options"):
        rows = [
            [option["name"], as_typed(option["default"]), f"{option['help']} ({option['type']})".strip()]
            for option in description["options"]
        ]
        blocks += ["", TextTable(["option", "default", "meaning"], rows, left_aligned=3)]
    return [*blocks, ""]


def _new(name: str, kind: str) -> None:
    from .._authoring.scaffold import write_package

    write_package(name, kind, Path(name))
    print(f"Wrote ./{name}. Next:\n  pip install -e ./{name}\n  fscil plugins check {name}")


def _check(name: str, options: dict[str, str], backbone: str | None, root: Path | None) -> None:
    from .._authoring.checks.rules import DoesNotRunError
    from ..testing import check_plugin, checks_for

    logger.remove()  # The checks train and encode many times, and their log would bury the verdicts.
    failed = False
    for check in checks_for(name):
        try:
            check_plugin(name, check, options=options, backbone=backbone, root=root)
        except AssertionError as error:
            failed = True
            print(render(f"FAILED  {error}"), flush=True)
            if shows_tracebacks():
                traceback.print_exception(error)
            if isinstance(error, DoesNotRunError):
                print("The other checks need a plugin that runs.")
                break
        else:
            print(f"ok      {check}", flush=True)
    if failed:
        raise typer.Exit(1)
