"""Writes an evaluation as a page that shows the mistakes, and as JSON."""

import base64
import io
import json
from importlib import resources
from pathlib import Path

import jinja2

from .._common.files import write_text
from .._data.lazy_image import DamagedImagesError
from .evaluation import Evaluation, Mistake

_MOST_SHOWN = 300
_THUMBNAIL_SIDE = 192


def files_in(folder: Path) -> tuple[Path, Path]:
    return folder / "mistakes.html", folder / "evaluation.json"


def write_evaluation(evaluation: Evaluation, folder: Path) -> Path:
    """Return the page's path. It holds its thumbnails, so that it can be sent on alone."""
    page_file, json_file = files_in(folder)
    source = (resources.files(__package__) / "mistakes.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_text(page_file, template.render(evaluation=evaluation, thumbnail=_thumbnail, most_shown=_MOST_SHOWN))
    write_text(json_file, json.dumps(evaluation.as_json(), indent=1) + "\n")
    return page_file


def _thumbnail(mistake: Mistake) -> str | None:
    """Return a small JPEG in base 64, or None if the item came as features or its file has gone."""
    if mistake._image is None:
        return None
    try:
        image = mistake._image.load(_THUMBNAIL_SIDE)
    except DamagedImagesError:
        return None
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()
