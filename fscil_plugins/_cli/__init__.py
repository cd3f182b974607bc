"""The `fscil` command. Each command imports what it needs when it runs, so that help imports no torch or plugin."""

import io
import os
import sys

import typer
from loguru import logger

from .._errors import EXPECTED
from .._terminal import printable
from . import cache, data, experiments, models, plugins

app = typer.Typer(
    help="Few-shot class-incremental learning: benchmarks, ablation grids, and models that grow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (experiments.run, experiments.grid, experiments.report):
    app.command()(command)
for model_command in (models.fit, models.add, models.predict, models.classes, models.export):
    app.command()(model_command)
app.command()(plugins.plugins)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may be outside the terminal's encoding.
    logger.remove()
    # The lambda looks the stream up each time, since progress bars replace it while they are shown.
    logger.add(lambda line: print(printable(line[:-1]), file=sys.stderr), level="INFO", format="{message}")
    try:
        app(prog_name="fscil")
    except EXPECTED as error:
        if os.environ.get("FSCIL_DEBUG"):
            raise
        print("Error:", *map(printable, str(error).split("\n")), file=sys.stderr)
        sys.exit(2)
