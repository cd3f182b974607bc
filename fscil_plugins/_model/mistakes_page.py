"""Writes an evaluation as a page that shows the mistakes, and as JSON."""

import base64
import json
from importlib import resources
from pathlib import Path

import jinja2

from .._common.errors import WriteError
from .._common.outputs import Outputs
from .._data.thumbnails import thumbnail_of
from .evaluation import Evaluation, Mistake

_PAGE = "mistakes.html"
_FIGURES = "evaluation.json"
_MOST_SHOWN = 300


def checked_outputs(folder: Path, force: bool) -> Outputs:
    outputs = Outputs(folder, "evaluation", force)
    outputs.check([_PAGE, _FIGURES])
    return outputs


def write_evaluation(evaluation: Evaluation, outputs: Outputs) -> None:
    """The page holds its thumbnails, so that it can be sent on alone."""
    source = (resources.files(__package__) / "mistakes.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(evaluation=evaluation, thumbnail=_thumbnail, most_shown=_MOST_SHOWN)
    try:
        outputs.write({_PAGE: page, _FIGURES: json.dumps(evaluation.as_json(), indent=1) + "\n"})
    except WriteError as error:
        error.result = evaluation
        raise


def _thumbnail(mistake: Mistake) -> str | None:
    """Return a small JPEG in base 64, or None if the item came as features or its file has gone."""
    jpeg = thumbnail_of(mistake._image) if mistake._image else None
    return base64.b64encode(jpeg).decode() if jpeg else None
