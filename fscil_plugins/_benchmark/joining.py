"""Joins the data set of the base classes and that of the novel classes into one `Data`."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from .._common.errors import FscilError
from .._data.features_file import ExportedFeatures
from .._data.index_lists import IndexLists
from .._data.items import Data, ids_of
from .comparable import check_comparable

# The second data set's items all get the prefix. Its classes get the suffix only if the first has their names.
_ITEM_PREFIX = "novel:"
_CLASS_SUFFIX = " (novel)"


def join(base: Data, novel: Data, base_name: str, novel_name: str) -> Data:
    """Return both in one. The first keeps its rows, labels and names, so its base session is as it is alone."""
    for data, name in ((base, base_name), (novel, novel_name)):
        if data.first_novel:
            raise FscilError(f"{name} has the classes of two data sets already. Leave out --novel-dataset.")
    remedy = "Write one file for both, with `fscil features --novel-dataset`."
    doubts = check_comparable(base, novel, base_name, novel_name, remedy)
    first_novel = len(base.classes)
    items = [attrs.evolve(item, name=_ITEM_PREFIX + item.name, label=first_novel + item.label) for item in novel.items]
    notes = [f"The novel classes are from {novel_name}.", *doubts, *base.notes]
    notes += [f"{novel_name}: {note}" for note in novel.notes if note not in base.notes]
    return attrs.evolve(
        base if isinstance(base, ExportedFeatures) else Data([], []),
        classes=[*base.classes, *_told_apart(novel.classes, base.classes)],
        items=[*base.items, *items],
        class_ids=[*ids_of(base), *_told_apart(ids_of(novel), ids_of(base))],
        features=_both(base.features, novel.features),
        name_features=_both(base.name_features, novel.name_features),
        by_file_name=False,
        notes=notes,
        first_novel=first_novel,
    )


def _both(base: Tensor | None, novel: Tensor | None) -> Tensor | None:
    return None if base is None or novel is None else torch.cat([base, novel])


def _told_apart(novel: Sequence[str], base: Sequence[str]) -> list[str]:
    of_base, taken = set(base), {*base, *novel}
    names = []
    for name in novel:
        if name in of_base:
            while name in taken:
                name += _CLASS_SUFFIX
            taken.add(name)
        names.append(name)
    return names


def namesakes(classes: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return the classes whose names are among those of another data set. Equal numbers say nothing."""
    known = {name.removesuffix(_CLASS_SUFFIX).casefold() for name in others}
    return [name for name in classes if name.casefold() in known and not name.isdecimal()]


def joined_lists(base: IndexLists | None, novel: IndexLists | None, base_rows: int) -> IndexLists | None:
    """Return each data set's own lists in one. They fix each class's images, but their sessions are no run's."""
    if novel is None:
        return base
    base = base or IndexLists([], None)
    sessions = [[base_rows + row for row in rows] for rows in novel.sessions]
    test = [*(base.test or ()), *(base_rows + row for row in novel.test or ())]
    return IndexLists([*base.sessions, *sessions], test or None, [*base.notes, *novel.notes])
