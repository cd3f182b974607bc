"""The command `fscil cache`."""

import contextlib
import json
import os
from typing import Annotated

import typer

from .._common.cache import clear_part
from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._common.terminal import TextTable, render
from . import flags

app = typer.Typer(help="Show or clear the cache. FSCIL_CACHE moves it.", rich_markup_mode=None)

_PARTS = {
    "features": "features by image content",
    "graphs": "compiled backbones",
    "trained": "trained backbones and checkpoints",
    "data": "downloaded data sets",
}
_CHEAPEST_PARTS = ["features", "graphs"]


@app.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: flags.Json = False) -> None:
    if context.invoked_subcommand:
        return
    sizes = {part: _bytes_in(part) for part in _PARTS}
    if as_json:
        print(json.dumps({"folder": str(cache_folder()), "bytes": sizes}))
        return
    rows = [[part, _PARTS[part], _megabytes(size)] for part, size in sizes.items()]
    print(render(str(cache_folder()), "", TextTable(["part", "holds", "MB"], rows, left_aligned=2)))


@app.command()
def clear(parts: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(_PARTS)}.")] = None) -> None:
    """Delete parts of the cache. By default these are features and graphs, which are the cheapest to make again.

    What a running job needs is kept.
    """
    parts = parts or _CHEAPEST_PARTS
    if unknown := [part for part in parts if part not in _PARTS]:
        raise FscilError(f"The cache has no part '{unknown[0]}'. Choose from: {', '.join(_PARTS)}.")
    for part in parts:
        size = _bytes_in(part)
        is_empty = clear_part(part)
        left = _bytes_in(part)
        kept = "" if is_empty else f". A running job still needs {_megabytes(left)} MB"
        print(f"Cleared {part}: {_megabytes(max(0, size - left))} MB{kept}")


def _bytes_in(part: str) -> int:
    total = 0
    for folder, _, names in os.walk(cache_folder(part)):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # A running job may have just replaced it.
                total += os.path.getsize(os.path.join(folder, name))
    return total


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f}"
