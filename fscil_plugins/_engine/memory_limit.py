"""Refuses work that would need more memory than the limit allows."""

import os
import sys

from .._common.conversion import convert
from .._common.errors import FscilError
from .._plugins.composition import Composition

_DEFAULT_LIMIT_GB = 4.0
_BYTES_PER_SCORE = 4


def check_memory(composition: Composition, classes: int, dimensions: int, queries: int = 0) -> int:
    """Return the bytes that are left within the limit, when all classifiers and metrics work on `queries` at once."""
    scores = _BYTES_PER_SCORE * queries * classes
    needs = {}
    for classifier in composition.classifiers:
        needs[classifier.alias] = (
            classifier.plugin.memory(classes, dimensions) + scores * classifier.plugin.transductive
        )
    for metric in composition.metrics[:2]:  # They take turns, and each but the last gets a copy of the scores.
        needs[metric.alias] = scores
    needed = sum(needs.values())
    limit = _limit_gb()
    if needed > limit * 1e9:
        names = " and ".join(f"'{alias}'" for alias, size in needs.items() if size >= needed / len(needs) / 10)
        raise FscilError(
            f"{names} would need {needed / 1e9:.1f} GB of memory for {classes} classes of {dimensions} dimensions, and "
            f"the limit is {limit:g} GB. Use other plugins, or raise FSCIL_MEMORY_GB."
        )
    return int(min(limit * 1e9, sys.maxsize)) - needed


def _limit_gb() -> float:
    try:
        return convert(os.environ.get("FSCIL_MEMORY_GB", _DEFAULT_LIMIT_GB), float)
    except ValueError:
        raise FscilError("FSCIL_MEMORY_GB must be a number of gigabytes.") from None
