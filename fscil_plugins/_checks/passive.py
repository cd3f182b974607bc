"""The checks of data sets and observers. A fault is an `FscilError`."""

import contextlib
import copy
import tempfile
from pathlib import Path
from typing import Any

from .. import _defaults
from .._data.protocol import make_plan
from .._data.source import Source, default_root
from .._errors import FscilError
from .._member import Member
from .._plugin import Dataset, Observer
from .._run import run
from .._settings import Settings
from . import samples

_DECODED = 50


def _load(member: Member[Dataset], root: Path | None) -> Source:
    with member.blamed("load"):
        return Source(member.plugin.load(root or default_root()))


def dataset_shapes(member: Member[Dataset], root: Path | None) -> None:
    source = _load(member, root)
    data = source.data
    if len({item.name for item in data.items}) < len(data.items) or len(set(data.classes)) < len(data.classes):
        raise FscilError("Two items, or two classes, have one name.")
    if not all(0 <= item.label < len(data.classes) for item in data.items):
        raise FscilError("A label is no place in the classes.")
    if len(source.pictures if data.features is None else data.features) != len(data.items):
        raise FscilError("Not every item has an image, or a row of features.")
    for picture in source.pictures[:: len(data.items) // _DECODED + 1]:
        picture.load(1)
    with member.blamed("benchmark"):
        make_plan(data, member.plugin.benchmark, None, Settings(), seed=0)


def dataset_repeatable(member: Member[Dataset], root: Path | None) -> None:
    first, second = ([(item.name, item.label, item.test) for item in _load(member, root).data.items] for _ in range(2))
    if first != second:
        raise FscilError("Two loads list other items, or list them in another order.")


def observer_inputs_unchanged(member: Member[Observer], root: Path | None) -> None:
    data: Any = samples.ordinary(images=False).sessions[0]
    result = dict(run(_defaults.FIT_PLUGINS, dataset=(data, data), base=3, ways=1, device="cpu"))
    given = copy.deepcopy(result)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # Created here, so that default paths lead into the scratch folder.
        defaults = {
            name: value for name, value in member.options.items() if not isinstance(getattr(member.plugin, name), Path)
        }
        Member(member.alias, member.origin, defaults).call("on_result", result=given)
    if given != result:
        raise FscilError("on_result changed the result that it was given.")
