"""The `fscil` command. Each command imports what it needs when it runs, so that help imports no torch or plugin."""

import io
import sys
from importlib import metadata
from typing import Annotated

import typer
from loguru import logger

from .._common.environment import shows_tracebacks, typed_arguments
from .._common.errors import USER_ERRORS, ErrorWithExample
from .._common.terminal import printable
from . import cache, data, doctor, experiments, model_edits, models, plugins

_EXIT_STATUS_OF_USER_ERRORS = 2

app = typer.Typer(
    help="Few-shot class-incremental learning: benchmarks, ablation grids, and models that grow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"fscil {metadata.version('fscil-plugins')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Hold the flags that belong to no command."""


app.command()(experiments.run)
app.command()(experiments.grid)
app.command()(experiments.report)
app.command()(experiments.features)
app.command()(models.fit)
app.command()(model_edits.add)
app.command()(models.predict)
app.command()(models.evaluate)
app.command()(model_edits.classes)
app.command()(model_edits.photos)
app.command()(model_edits.sync)
app.command()(model_edits.undo)
app.command()(model_edits.redo)
app.command()(models.export)
app.command()(models.serve)
app.command()(plugins.plugins)
app.command()(doctor.doctor)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may be outside the terminal's encoding.
    logger.remove()
    logger.add(_print_log_line, level="INFO", format="{message}")
    before = typed_arguments.set(sys.argv[1:])
    try:
        app(prog_name="fscil")
    except USER_ERRORS as error:
        if shows_tracebacks():
            raise
        _print_error(error)
        sys.exit(_EXIT_STATUS_OF_USER_ERRORS)
    finally:
        typed_arguments.reset(before)


def _print_error(error: Exception) -> None:
    if isinstance(error, ErrorWithExample):
        print(f"Error: {printable(error.message)}", *map(printable, error.example), sep="\n", file=sys.stderr)
    else:
        print("Error:", *map(printable, str(error).split("\n")), file=sys.stderr)


def _print_log_line(line: str) -> None:
    """Standard error is looked up each time, since a progress bar replaces it while it is shown."""
    print(printable(line.removesuffix("\n")), file=sys.stderr)
