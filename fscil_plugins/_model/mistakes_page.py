"""Writes an evaluation as a page that shows the mistakes, and as JSON."""

import base64
import collections
import json
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2

from .._common.errors import WriteError
from .._common.outputs import Outputs
from .._data.thumbnails import thumbnail_of
from .evaluation import Evaluation, Mistake

_PAGE = "mistakes.html"
_FIGURES = "evaluation.json"
_MOST_SHOWN = 300
_MOST_PAIRS_LISTED = 20
_SIDE_OF_PHOTOS = 560


def checked_outputs(folder: Path, force: bool) -> Outputs:
    outputs = Outputs(folder, "evaluation", force)
    outputs.check([_PAGE, _FIGURES])
    return outputs


def write_evaluation(evaluation: Evaluation, outputs: Outputs, model: str, data: str) -> None:
    """`model` and `data` say what was evaluated. The page holds its photos, so that it can be sent on alone."""
    source = (resources.files(__package__) / "mistakes.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(
        evaluation=evaluation,
        model=model,
        data=data,
        pairs=_pairs_of(evaluation),
        thumbnail=_thumbnail,
        most_shown=_MOST_SHOWN,
        most_pairs=_MOST_PAIRS_LISTED,
    )
    try:
        outputs.write({_PAGE: page, _FIGURES: json.dumps(evaluation.as_json(), indent=1) + "\n"})
    except WriteError as error:
        error.result = evaluation
        raise


class _Pair(NamedTuple):
    """Two classes, and how many photos of each were taken for the other. `shown` are those that there is room for."""

    first: str
    second: str
    first_as_second: int
    second_as_first: int
    shown: list[Mistake]


def _pairs_of(evaluation: Evaluation) -> list[_Pair]:
    """Return the confused pairs, the most frequent first. Each gets a photo before any gets a second."""
    by_pair: dict[frozenset[str], list[Mistake]] = {}
    for mistake in evaluation.mistakes:
        by_pair.setdefault(frozenset([mistake.true_class, mistake.label]), []).append(mistake)
    groups = sorted(by_pair.values(), key=len, reverse=True)
    turns = sorted((place, index) for index, group in enumerate(groups) for place in range(len(group)))
    room = collections.Counter(index for _, index in turns[:_MOST_SHOWN])
    pairs = []
    for index, group in enumerate(groups):
        ((first, second), count), *_ = collections.Counter((one.true_class, one.label) for one in group).most_common()
        pairs.append(_Pair(first, second, count, len(group) - count, group[: room[index]]))
    return pairs


def _thumbnail(mistake: Mistake) -> str | None:
    """Return a JPEG in base 64, or None if the item came as features or its file has gone."""
    jpeg = thumbnail_of(mistake._image, _SIDE_OF_PHOTOS) if mistake._image else None
    return base64.b64encode(jpeg).decode() if jpeg else None
