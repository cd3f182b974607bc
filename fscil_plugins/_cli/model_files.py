"""What the commands for saved models share: their arguments, and opening the file."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._common.files import check_writable
from . import flags

if TYPE_CHECKING:
    from .._model.model import Model

File = Annotated[Path, typer.Argument(metavar="FILE", help="The model file.")]
FOLDER = typer.Argument(
    metavar="FOLDER|TABLE", help="A folder of images for each class, or a table of paths and labels."
)
Folder = Annotated[Path, FOLDER]
Plugin = Annotated[
    list[str] | None, typer.Option(metavar="FILE.py:Class", help="One of the model's plugins that is in no package.")
]


@contextlib.contextmanager
def _importing_torch() -> Iterator[None]:
    """Keep the garbage collector off the many lasting objects of torch's import, then and at the process's exit."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_model(
    file: Path,
    plugin: list[str] | None,
    assignments: list[str] | None,
    device: str | None = "cpu",
    precision: str | None = None,
) -> "Model":
    with _importing_torch():
        from .._model.model import load

    options = flags.parse_assignments(assignments)
    return load(file, plugins=plugin or (), options=options, device=device or "auto", precision=precision)


@contextlib.contextmanager
def editing(
    file: Path, plugin: list[str] | None, assignments: list[str] | None, device: str | None
) -> Iterator["Model"]:
    """Load a model, and save it after the block. Another process that edits the same file waits its turn."""
    from .._model.files.model_file import lock

    if file.is_file():
        check_writable(file)
    with lock(file) if file.is_file() else contextlib.nullcontext():
        model = load_model(file, plugin, assignments, device)
        yield model
        model.save(file)


def compile_backbones(model: "Model") -> None:
    """A network that each added class changes would leave a graph each time, which would outlast a purge."""
    for encoder in model._state.engine.encoders:
        if not encoder.network.branch.trains_in_sessions:
            encoder.compile_for_quick_starts()
