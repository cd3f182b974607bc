"""`fscil cache`."""

import json
import shutil
from typing import Annotated

import typer

from .._errors import FscilError
from .._files import cache_folder
from .._terminal import Table, render
from . import flags

app = typer.Typer(help="Show or clear the cache. FSCIL_CACHE moves it.", rich_markup_mode=None)

_PARTS = {
    "features": "features by image content",
    "graphs": "compiled backbones",
    "trained": "trained backbones and checkpoints",
    "data": "downloaded data sets",
}


def _bytes(part: str) -> int:
    return sum(file.stat().st_size for file in cache_folder(part).rglob("*") if file.is_file())


@app.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: flags.Json = False) -> None:
    if context.invoked_subcommand:
        return
    sizes = {part: _bytes(part) for part in _PARTS}
    rows = [[part, _PARTS[part], f"{size / 1e6:.1f}"] for part, size in sizes.items()]
    table = render(str(cache_folder()), "", Table(["part", "holds", "MB"], rows, text_columns=2))
    print(json.dumps({"folder": str(cache_folder()), "bytes": sizes}) if as_json else table)


@app.command()
def clear(parts: Annotated[list[str] | None, typer.Argument(help=", ".join(_PARTS))] = None) -> None:
    """Delete parts of the cache. With none named, features and graphs, which are the cheapest to make again."""
    for unknown in set(parts or ()) - _PARTS.keys():
        raise FscilError(f"The cache has no part '{unknown}'. Choose from: {', '.join(_PARTS)}.")
    for part in parts or ("features", "graphs"):
        size = _bytes(part)
        if cache_folder(part).exists():
            shutil.rmtree(cache_folder(part))
        print(f"Cleared {part}: {size / 1e6:.1f} MB")
