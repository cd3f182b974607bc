"""Decides which figures a report gets, and writes them as PDF and PNG files."""

import base64
import functools
import io
import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
import matplotlib
from loguru import logger
from matplotlib.figure import Figure

from ..._common.errors import listing
from ..._common.files import replacing
from ..collect import Report
from ..sections import Section
from ..tables.comparisons import spread_in_words
from . import comparisons, diagnostics, sweeps, training
from .drawing import MOST_CURVES, STYLE
from .fonts import add_fallback_fonts

_DPI = 220

# Later sections get tables alone, since a figure takes about half a second.
_MOST_SECTIONS_DRAWN = 8
_MOST_HEAT_MAPS = 6


@attrs.frozen
class _SectionFigure:
    """A kind of figure that sections get. `draw` returns None if a section has nothing for it to show."""

    name: str
    draw: Callable[[Section], Figure | None]
    caption: str
    once_per_dataset: bool = False


_SECTION_FIGURES = (
    _SectionFigure("accuracy", comparisons.accuracy, "Base, novel and weighted accuracy by session."),
    _SectionFigure("representations", comparisons.representations, "The session average by representation."),
    _SectionFigure(
        "session-wise",
        comparisons.session_wise,
        "The accuracy on each session's own classes after the last session, beside the conventional metric.",
        once_per_dataset=True,
    ),
    _SectionFigure(
        "training",
        training.curves,
        "Each epoch's loss, accuracy on its own batches and first learning rate, in each method's first run.",
    ),
    _SectionFigure(
        "logits",
        diagnostics.logits,
        "The mean logits of three base classes' images, and class weights' norms. Novel classes are on blue.",
        once_per_dataset=True,
    ),
    _SectionFigure(
        "confusion",
        diagnostics.confusion,
        "Where each class's images went after the last session, in the first run of the first method.",
        once_per_dataset=True,
    ),
    _SectionFigure(
        "features",
        diagnostics.features,
        "Some classes' features along their two principal axes, in the first run of the first method. Stars are shots.",
        once_per_dataset=True,
    ),
)


@attrs.frozen
class SavedFigure:
    """A figure as the page shows it.

    Attributes:
        name: that of its files.
        section: the one that it is of, or None if it is of all.
        png: in base 64.
        svg: the markup that stands in its place, if the page can pick its curves out.
    """

    name: str
    caption: str
    section: Section | None
    png: str
    svg: str = ""


def save_figures(report: Report, folder: Path) -> list[SavedFigure]:
    """Draw and save the report's figures, the overall accuracy first."""
    saved = []
    with matplotlib.rc_context(STYLE):
        for name, caption, section, draw in _planned(report):
            if (figure := draw()) is not None:
                if section:
                    caption = f"{section.heading}. {caption}"
                saved.append(_save(figure, folder, name, caption, section))
    return saved


def _planned(report: Report) -> Iterator[tuple[str, str, Section | None, Callable[[], Figure | None]]]:
    """Yield each figure's name, caption and section, and the function that draws it."""
    sections = report.sections[:_MOST_SECTIONS_DRAWN]
    spread = spread_in_words(report)
    for number, section in enumerate(sections, start=1):
        caption = "Accuracy on all classes so far."
        caption += f" Bands are {spread}." if len(section.splits) > 1 else ""
        yield f"{number}-overall", caption, section, functools.partial(comparisons.overall, report, section)
    for number, axis in enumerate(sweeps.swept_axes(report), start=1):
        caption = f"Final figures by {axis}. Any bars are {spread}."
        yield f"sweep-{number}", caption, None, functools.partial(sweeps.sweep, report, axis)
    for number, crossed in enumerate(itertools.islice(sweeps.crossed_options(report), _MOST_HEAT_MAPS), start=1):
        caption = f"Means by {' and '.join(crossed[1])}."
        yield f"heat-map-{number}", caption, None, functools.partial(sweeps.heat_map, report, *crossed)
    for number, section in enumerate(sections, start=1):
        is_first_of_its_data = all(earlier.name != section.name for earlier in sections[: number - 1])
        for kind in _SECTION_FIGURES:
            if is_first_of_its_data or not kind.once_per_dataset:
                yield f"{number}-{kind.name}", kind.caption, section, functools.partial(kind.draw, section)


def notes_on_figures(report: Report) -> list[str]:
    """Say what the figures leave out."""
    notes = []
    sections = report.sections[:_MOST_SECTIONS_DRAWN]
    if undrawn := [section.heading for section in report.sections[_MOST_SECTIONS_DRAWN:]]:
        notes.append(
            f"Only the first {_MOST_SECTIONS_DRAWN} sections get figures of their own, and not {listing(undrawn)}."
        )
    if later := dict.fromkeys(one.name for section in sections for one in list(section.methods.values())[MOST_CURVES:]):
        notes.append(f"A figure has at most {MOST_CURVES} curves, so these methods have none: {listing(later)}.")
    for axis in sweeps.swept_axes(report):
        if (count := len(sweeps.series_along(report, axis))) > MOST_CURVES:
            notes.append(f"The sweep along {axis} has the first {MOST_CURVES} of its {count} curves.")
    if (count := sum(1 for _ in sweeps.crossed_options(report))) > _MOST_HEAT_MAPS:
        notes.append(f"Only the first {_MOST_HEAT_MAPS} of {count} heat maps are drawn.")
    return notes


def _save(figure: Figure, folder: Path, name: str, caption: str, section: Section | None = None) -> SavedFigure:
    if undrawable := add_fallback_fonts(figure):
        logger.warning(
            "No installed font has {}, so the figure {} shows boxes for them. Install a font for that script, such as "
            "one of the Noto fonts, and run `fscil report` again.",
            listing(sorted(undrawable), at_most=5),
            name,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # As said above.
        with replacing(folder / f"{name}.pdf") as scratch:
            figure.savefig(scratch, metadata={"CreationDate": None})
        with replacing(folder / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=_DPI)
        if name.endswith("-overall"):
            figure.savefig(
                svg := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
            return SavedFigure(name, caption, section, png="", svg="<svg" + svg.getvalue().partition("<svg")[2])
    return SavedFigure(name, caption, section, base64.b64encode((folder / f"{name}.png").read_bytes()).decode())
