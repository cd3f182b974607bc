"""Finds the branches of a benchmark run, and what its result should say about them."""

import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._common.conversion import plain_values
from .._common.errors import FscilError
from .._common.options import option_values
from .._common.settings import Settings
from .._data.items import Benchmark, Data, ids_of
from .._engine.networks.branch import Branch, make_branch
from .._plugins.composition import Composition
from .._plugins.member import Member
from .shared_work import SharedWork
from .split import Split


def branches_of(composition: Composition, benchmark: Benchmark | None, shared: SharedWork) -> list[Branch]:
    branches = []
    for backbone in composition.backbones:
        key = ("branch", backbone.learning_key, repr(benchmark))
        branch = shared.once(key, functools.partial(make_branch, backbone, composition, benchmark))
        branches.append(branch.in_composition(composition))
    return branches


def notes_on_pretraining(branches: list[Branch], *benchmarks: Benchmark | None) -> list[str]:
    return [
        f"'{branch.alias}' was pretrained on {superset}, which has this benchmark's classes and images."
        for superset in dict.fromkeys(benchmark.contained_in for benchmark in benchmarks if benchmark)
        for branch in branches
        if superset and superset in branch.weights.pretraining
    ]


def checked_branch_notes(branches: list[Branch], data: Data, splits: Iterable[Split], settings: Settings) -> list[str]:
    """Let the trainers refuse any split's base session, and return what they and the backbones have to say."""
    notes = [note for branch in branches for note in branch.notes]
    for branch in branches:
        if branch.trains_in_sessions and settings.shots == 0:
            raise FscilError(f"'{branch.trainers[-1].alias}' trains on each session's images, so it needs some shots.")
    for branch, split in itertools.product(branches, splits):
        try:
            notes += branch.checked_notes(ids_of(data, split.base_classes), ids_of(data)[: data.first_novel or None])
        except FscilError as error:
            if not settings.validate:
                raise
            if settings.holds_out_classes:
                raise FscilError(f"{error} Note that validation's base classes are held-out ones.") from error
            raise FscilError(
                f"{error} Note that validation keeps only some base classes, and must train a network of its own: one "
                "that was trained on all of them has seen validation's novel classes and test images."
            ) from error
    return list(dict.fromkeys(notes))


def files_of(members: Iterable[Member[Any]], branches: Iterable[Branch]) -> list[Path]:
    """Return the paths of this machine that a record of some plugins may hold."""
    values: list[object] = [branch.weights.file for branch in branches]
    for member in members:
        values += [option_values(member.plugin), member.fingerprint.files, member.plugin_class.code.late_files]
    return [value for value in plain_values(values) if isinstance(value, Path) and value.is_absolute()]


def choices_in(branches: Iterable[Branch]) -> list[object]:
    """Return what the user chose in some branches. Their files stay the same work when only code changes."""
    return [(member.stream, member.fingerprint.options) for branch in branches for member in branch.members]
