"""The checks of the plugins that compute nothing: data sets and observers."""

import contextlib
import copy
from pathlib import Path

from ..._benchmark.datasets import default_root
from ..._benchmark.run import run
from ..._benchmark.split import make_split
from ..._common import defaults
from ..._common.errors import FscilError
from ..._common.options import option_values
from ..._common.scratch import scratch_folder
from ..._common.settings import Settings
from ..._data.items import Data, images_of, inputs_of
from ..._plugins.kinds import Dataset, Observer
from ..._plugins.member import Member
from . import samples

_MOST_IMAGES_DECODED = 50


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


def observer_inputs_unchanged(member: Member[Observer], root: Path | None) -> None:
    base_session = samples.ordinary(images=False).sessions[0]
    result = dict(run(defaults.FIT_PLUGINS, dataset=(base_session, base_session), base=3, ways=1, device="cpu"))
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
