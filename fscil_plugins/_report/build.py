"""Writes a report's files."""

import base64
import re
import warnings
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import attrs
import jinja2
import matplotlib
from matplotlib.figure import Figure

from .._errors import FscilError
from .._files import write_text
from .._result import Result
from .._terminal import Table, render
from . import figures, formats, tables
from .collect import Report, collect

_DPI = 150
_FIGURE_FILE = re.compile(r"(\d+-(accuracy|representations|session-wise|logits|confusion)|sweep-\d+)\.(pdf|png)")

# Sections past this many get tables alone, since a figure takes about half a second.
_MOST_DRAWN = 8


@attrs.frozen
class _Picture:
    name: str
    caption: str
    png: str
    width: int


def _save(figure: Figure, folder: Path, name: str, caption: str) -> _Picture:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Names in scripts that the font lacks are in the tables.
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        figure.savefig(folder / f"{name}.png", dpi=_DPI)
    png = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return _Picture(name, caption, png, round(figure.get_figwidth() * 105))


def _section_pictures(report: Report, index: int, folder: Path) -> Iterator[_Picture]:
    """A data set's first section gets all the figures, and its others those that compare methods."""
    section = report.sections[index]
    drawings = [figures.accuracy, figures.representations]
    if all(earlier.data["dataset"] != section.data["dataset"] for earlier in report.sections[:index]):
        drawings += [figures.session_wise, figures.logits, figures.confusion]
    for draw in drawings if index < _MOST_DRAWN else ():
        if (figure := draw(section)) is not None:
            yield _save(figure, folder, f"{index + 1}-{draw.__name__.replace('_', '-')}", draw.__doc__ or "")


def write_report(folder: Path, only: Result | None = None) -> Report:
    try:
        report = collect(folder, only)
    except (KeyError, TypeError) as error:
        raise FscilError(f"A result file under {folder} is incomplete or not fscil's: {error!r}.") from error
    sheets = [tables.of_section(report, section) for section in report.sections]
    flat = [sheet for own in sheets for sheet in own]
    write_text(folder / "tables.md", formats.markdown(flat))
    write_text(folder / "tables.tex", formats.latex(flat))
    write_text(folder / "summary.csv", formats.summary_csv(report))
    write_text(folder / "differences.csv", formats.differences_csv(report))
    (drawn := folder / "figures").mkdir(exist_ok=True)
    for file in drawn.iterdir():
        if _FIGURE_FILE.fullmatch(file.name):  # It may show results that are gone.
            file.unlink()
    with matplotlib.rc_context(figures.STYLE):
        pictures = [list(_section_pictures(report, index, drawn)) for index in range(len(sheets))]
        sweeps = [
            _save(figures.sweep(report, axis), drawn, f"sweep-{number}", f"Accuracy after the last session, by {axis}.")
            for number, axis in enumerate(figures.swept_axes(report), 1)
        ]
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    sections = zip(report.sections, sheets, pictures, strict=True)
    page = template.render(report=report, sections=sections, sweeps=sweeps, most_rows=figures.MOST_ROWS)
    write_text(folder / "report.html", page)
    return report


def summary_text(report: Report) -> str:
    """The main tables, for the terminal."""
    blocks: list[str | Table] = []
    for section in report.sections:
        sheet = tables.results(report, section)
        rows = [
            [label, *(f"{entry.value} {entry.spread}".strip() for entry in entries)] for label, entries in sheet.rows
        ]
        blocks += [sheet.title, Table(sheet.header, rows), ""]
    return render(*blocks, f"Report: {report.folder / 'report.html'}")
