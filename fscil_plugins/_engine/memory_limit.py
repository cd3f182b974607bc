"""Refuses a classifier that would need more memory than the limit allows."""

import os

from .._common.conversion import convert
from .._common.errors import FscilError
from .._plugins.composition import Composition

_DEFAULT_LIMIT_GB = 4.0


def check_memory(composition: Composition, classes: int, dimensions: int) -> None:
    limit = _limit_gb()
    for classifier in composition.classifiers:
        needed = classifier.plugin.memory(classes, dimensions) / 1e9
        if needed > limit:
            raise FscilError(
                f"'{classifier.alias}' would need {needed:.1f} GB of memory for {classes} classes of {dimensions} "
                f"dimensions, and the limit is {limit:g} GB. Use another classifier, or raise FSCIL_MEMORY_GB."
            )


def _limit_gb() -> float:
    try:
        return convert(os.environ.get("FSCIL_MEMORY_GB", _DEFAULT_LIMIT_GB), float)
    except ValueError:
        raise FscilError("FSCIL_MEMORY_GB must be a number of gigabytes.") from None
