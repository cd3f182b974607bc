"""The checks of the plugins that take no part in learning: data sets, metrics and observers."""

import contextlib
import copy
from pathlib import Path

import torch
from torch import Tensor

from ..._benchmark.datasets import default_root
from ..._benchmark.measuring import declared_figures, measure
from ..._benchmark.run import run
from ..._benchmark.split import make_split
from ..._common import defaults
from ..._common.errors import FscilError
from ..._common.options import option_values
from ..._common.scratch import scratch_folder
from ..._common.settings import Settings
from ..._data.items import Data, images_of, inputs_of
from ..._plugins.kinds import Dataset, Metric, Observer
from ..._plugins.member import Member
from ...hookspecs import Answers
from . import samples

_MOST_IMAGES_DECODED = 50

# The answers that a metric is tried on.
_SESSION_SIZES = (3, 2, 2)
_IMAGES_PER_CLASS = 4
_EXTREME_SCALE = 1e4


def dataset_shapes(member: Member[Dataset], root: Path | None) -> None:
    data = _load(member, root)
    if len({item.name for item in data.items}) < len(data.items) or len(set(data.classes)) < len(data.classes):
        raise FscilError("Two items, or two classes, have the same name.")
    if not all(0 <= item.label < len(data.classes) for item in data.items):
        raise FscilError("An item's label is not an index into the classes.")
    if len(inputs_of(data)) != len(data.items):
        raise FscilError("Not every item has an image, or a row of features.")
    step = len(data.items) // _MOST_IMAGES_DECODED + 1
    for image in images_of(data)[::step]:
        image.load(short_side=1)
    with member.named_in_errors("benchmark"):
        make_split(data, member.plugin.benchmark, None, Settings(), seed=0)


def dataset_repeatable(member: Member[Dataset], root: Path | None) -> None:
    def listed_items() -> list[tuple[str, int, bool]]:
        return [(item.name, item.label, item.test) for item in _load(member, root).items]

    if listed_items() != listed_items():
        raise FscilError("Two loads list different items, or list them in different orders.")


def metric_shapes(member: Member[Metric], root: Path | None) -> None:
    _figures_of(member, _random_scores())


def metric_finite(member: Member[Metric], root: Path | None) -> None:
    _figures_of(member, torch.zeros_like(_random_scores()))
    _figures_of(member, _EXTREME_SCALE * _random_scores())


def metric_repeatable(member: Member[Metric], root: Path | None) -> None:
    if _figures_of(member, _random_scores()) != _figures_of(member, _random_scores()):
        raise FscilError("The same answers gave different figures.")


def _random_scores() -> Tensor:
    classes = sum(_SESSION_SIZES)
    return torch.randn(_IMAGES_PER_CLASS * classes, classes, generator=torch.Generator().manual_seed(0))


def _figures_of(member: Member[Metric], scores: Tensor) -> list[dict[str, float | None]]:
    """Take a new instance of a metric through all sessions. The last has these scores, and the others parts of them."""
    declared_figures([member])
    metric = member.fresh_copy()
    figures = []
    for sessions in range(1, len(_SESSION_SIZES) + 1):
        sizes = _SESSION_SIZES[:sessions]
        labels = torch.arange(sum(sizes)).repeat_interleave(_IMAGES_PER_CLASS)
        part = scores[: len(labels), : sum(sizes)].clone()
        answers = Answers(scores=part, confidence=part.softmax(1).amax(1), labels=labels, session_sizes=tuple(sizes))
        figures.append(measure(metric, answers, is_last=sizes == _SESSION_SIZES))
    return figures


def observer_inputs_unchanged(member: Member[Observer], root: Path | None) -> None:
    sample = samples.ordinary(images=False)
    features, labels = sample.sessions[0]
    classes = sorted(set(labels))
    data = (features, labels), (sample.queries[: len(classes)], classes)
    result = dict(run(defaults.FIT_PLUGINS, dataset=data, base=3, ways=1, device="cpu"))
    given = copy.deepcopy(result)
    options = {name: value for name, value in option_values(member.plugin).items() if not isinstance(value, Path)}
    with scratch_folder() as folder, contextlib.chdir(folder):
        # This instance takes its default paths, which now lead into the scratch folder.
        Member(member.alias, member.plugin_class, options).call("on_result", result=given)
    if given != result:
        raise FscilError("on_result changed the result that it was given.")


def _load(member: Member[Dataset], root: Path | None) -> Data:
    with member.named_in_errors("load"):
        return member.plugin.load(root or default_root())
