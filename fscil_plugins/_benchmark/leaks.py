"""Finds test images that a run has learned from. Many are refused, and a few are named under every table."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from .._common.errors import FscilError, listing
from .._data.items import Data, marks_of
from .._engine.networks.branch import Branch
from .joining import namesakes
from .split import Split

# Public data sets have a few duplicates. More than this share of the test images spoils any figure.
LARGEST_SHARE = 0.05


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
            if self._data.first_novel:
                self._own_caveats[split.digest] += self._check_data_sets_differ(split)
        caveats = list(self._own_caveats[split.digest])
        for trainer in (trainer for branch in branches for trainer in branch.trainers):
            with trainer.named_in_errors("images_seen"):
                seen = trainer.plugin.images_seen()
            if seen:
                remedy = "Give the data, the seed and the settings that its network was trained with."
                caveats += self._check(split, set(seen), f"among those that '{trainer.alias}' was trained on", remedy)
                if shots := set(seen).intersection(self._marks_of(itertools.chain(*split.train[1:]))):
                    caveats.append(
                        f"'{trainer.alias}' was trained on {len(shots)} of the shots, whose classes aren't novel."
                    )
            elif seen is None and not any(self._data.items[row].test for row in self._base_tests(split)):
                caveats.append(
                    f"The test images are drawn at random, and '{trainer.alias}' may have been trained on them."
                )
        return caveats

    def _base_tests(self, split: Split) -> list[int]:
        return [row for row in split.test if split.labels[row] < split.session_sizes[0]]

    def _check_data_sets_differ(self, split: Split) -> list[str]:
        """Two data sets may have the same class, which is then no novel one."""
        is_novel = {row: self._data.items[row].label >= self._data.first_novel for row in split.rows}
        novel_rows = [row for row in split.rows if is_novel[row]]
        of_base = set(self._marks_of(row for row in split.rows if not is_novel[row]))
        marks = zip(novel_rows, self._marks_of(novel_rows), strict=True)
        shared = [self._data.items[row].name for row, mark in marks if mark in of_base]
        finding = f"The base classes have {len(shared)} of the {len(novel_rows)} novel images: {listing(shared, 5)}."
        if len(shared) > LARGEST_SHARE * len(novel_rows):
            raise FscilError(f"{finding} Take the novel classes from other data.")
        caveats = [finding] if shared else []
        if novel_rows and (names := namesakes(split.base_classes, split.classes[split.session_sizes[0] :])):
            caveats.append(
                f"These names are both a base class and a novel class, which count as two: {listing(names)}."
            )
        return caveats

    def _check(self, split: Split, trained: Collection[int], fault: str, remedy: str) -> list[str]:
        marks = zip(split.test, self._marks_of(split.test), strict=True)
        leaked = [self._data.items[row].name for row, mark in marks if mark in trained]
        verb = "is" if len(leaked) == 1 else "are"
        finding = f"{len(leaked)} of the {len(split.test)} test images {verb} {fault}: {listing(leaked, at_most=5)}."
        if len(leaked) > LARGEST_SHARE * len(split.test):
            raise FscilError(f"{finding} {remedy}")
        return [finding] if leaked else []

    def _marks_of(self, rows: Iterable[int]) -> list[int]:
        rows = list(rows)
        if new_rows := [row for row in rows if row not in self._marks]:
            self._marks.update(zip(new_rows, marks_of(self._data, new_rows), strict=True))
        return [self._marks[row] for row in rows]
