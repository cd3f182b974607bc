"""Decides which figures a report gets, and writes them as PDF and PNG files."""

import base64
import warnings
from collections.abc import Callable
from pathlib import Path

import attrs
import matplotlib
from loguru import logger
from matplotlib.figure import Figure

from ..._common.errors import listing
from ..._common.files import replacing
from ..collect import Report
from ..sections import Section
from . import comparisons, diagnostics, training
from .drawing import STYLE
from .fonts import add_fallback_fonts

_DPI = 220

# Later sections get tables alone, since a figure takes about half a second.
_MOST_SECTIONS_DRAWN = 8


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
        "The mean logits of three base classes' test images, and class weights' norms. Novel classes are on blue.",
        once_per_dataset=True,
    ),
    _SectionFigure(
        "confusion",
        diagnostics.confusion,
        "Where each class's test images went after the last session, in the first run of the first method.",
        once_per_dataset=True,
    ),
)


@attrs.frozen
class SavedFigure:
    """A figure as the page shows it: `name` is that of its files, and `png` is in base 64."""

    name: str
    caption: str
    png: str


def save_section_figures(report: Report, index: int, folder: Path) -> list[SavedFigure]:
    """Draw and save the figures of one of the report's sections."""
    if index >= _MOST_SECTIONS_DRAWN:
        return []
    section = report.sections[index]
    dataset_was_drawn = any(earlier.data["dataset"] == section.data["dataset"] for earlier in report.sections[:index])
    saved = []
    with matplotlib.rc_context(STYLE):
        for kind in _SECTION_FIGURES:
            if kind.once_per_dataset and dataset_was_drawn:
                continue
            figure = kind.draw(section)
            if figure is not None:
                saved.append(_save(figure, folder, f"{index + 1}-{kind.name}", kind.caption))
    return saved


def save_sweeps(report: Report, folder: Path) -> list[SavedFigure]:
    """Draw and save a figure for each axis that has several numbers as its values."""
    saved = []
    with matplotlib.rc_context(STYLE):
        for number, axis in enumerate(comparisons.swept_axes(report), start=1):
            caption = f"Accuracy after the last session, by {axis}."
            saved.append(_save(comparisons.sweep(report, axis), folder, f"sweep-{number}", caption))
    return saved


def _save(figure: Figure, folder: Path, name: str, caption: str) -> SavedFigure:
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
    png = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return SavedFigure(name, caption, png)
