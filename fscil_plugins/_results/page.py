"""Makes `report.html`, which holds its own figures and needs no script."""

from importlib import resources
from pathlib import Path

import jinja2

from .figures.drawing import MOST_CURVES
from .figures.saving import notes_on_figures, save_figures
from .tables import details
from .tables.selection import Tables
from .tables.table import groups_of

# More methods than this get no buttons to pick them out.
_MOST_PICKED = 40


def page_of(tables: Tables, figures_folder: Path) -> str:
    """Draw the figures into their folder, and return the page."""
    report = tables.report
    figures = save_figures(report, figures_folder)
    sections = []
    for section, final in zip(report.sections, tables.finals, strict=True):
        methods = list(section.methods.values())[:MOST_CURVES]
        in_detail = [*map(details.matrix_table, methods), details.classes_table(methods)]
        own_final = [] if final in tables.for_paper else [final]
        own_figures = [figure for figure in figures if figure.section is section and not figure.svg]
        sections.append((section, [*own_final, *filter(None, in_detail)], own_figures))
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=report,
        tables=tables,
        first_figures=[figure for figure in figures if figure.svg or not figure.section],
        notes_on_figures=notes_on_figures(report),
        sections=sections,
        numbers={label: number for number, label in enumerate(report.methods)},
        picked=list(report.methods.values()) if 1 < len(report.methods) <= _MOST_PICKED else [],
        groups_of=groups_of,
        most_curves=MOST_CURVES,
    )
