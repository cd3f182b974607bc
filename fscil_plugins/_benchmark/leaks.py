"""Finds test images that a run has learned from. Many are refused, and a few are named under every table."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from .._common.errors import FscilError, listing
from .._data.items import Data, marks_of
from .._engine.networks.branch import Branch
from .split import Split

# Public data sets have a few duplicates. More than this share of the test images spoils any figure.
_LARGEST_SHARE = 0.05


class LeakFinder:
    """Checks the splits of one data set. It reads each item at most once, and only those that a split uses."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._marks: dict[int, int] = {}
        self._own_caveats: dict[str, list[str]] = {}

    def caveats(self, split: Split, branches: Sequence[Branch]) -> list[str]:
        if split.digest not in self._own_caveats:
            trained = set(self._marks_of(itertools.chain(*split.train)))
            remedy = "Remove the copies from the training images or from the test images."
            self._own_caveats[split.digest] = self._check(split, trained, "among the training images", remedy)
        caveats = list(self._own_caveats[split.digest])
        for trainer in (trainer for branch in branches for trainer in branch.trainers):
            with trainer.named_in_errors("images_seen"):
                seen = trainer.plugin.images_seen()
            if seen:
                remedy = "Give the data, the seed and the settings that its network was trained with."
                caveats += self._check(split, set(seen), f"among those that '{trainer.alias}' was trained on", remedy)
            elif seen is None and not any(self._data.items[row].test for row in split.test):
                caveats.append(
                    f"The test images are drawn at random, and '{trainer.alias}' may have been trained on them."
                )
        return caveats

    def _check(self, split: Split, trained: Collection[int], fault: str, remedy: str) -> list[str]:
        marks = zip(split.test, self._marks_of(split.test), strict=True)
        leaked = [self._data.items[row].name for row, mark in marks if mark in trained]
        verb = "is" if len(leaked) == 1 else "are"
        finding = f"{len(leaked)} of the {len(split.test)} test images {verb} {fault}: {listing(leaked, at_most=5)}."
        if len(leaked) > _LARGEST_SHARE * len(split.test):
            raise FscilError(f"{finding} {remedy}")
        return [finding] if leaked else []

    def _marks_of(self, rows: Iterable[int]) -> list[int]:
        rows = list(rows)
        if new_rows := [row for row in rows if row not in self._marks]:
            self._marks.update(zip(new_rows, marks_of(self._data, new_rows), strict=True))
        return [self._marks[row] for row in rows]
