"""The file in which a grid lists its cells, and how its report is to look."""

import json
from pathlib import Path
from typing import Any

from .._common.errors import FscilError
from .._common.files import read_text
from .migration import upgraded_manifest
from .result import RESULT_FORMAT

MANIFEST = "grid.json"


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(read_text(path)))
    except (ValueError, TypeError, RecursionError) as error:
        raise FscilError(f"{path} is damaged. Run the grid again: its finished cells are kept.") from error
    if manifest.get("format") != RESULT_FORMAT:
        raise FscilError(f"{path} has the format {manifest.get('format')}, and this fscil reads {RESULT_FORMAT}.")
    return upgraded_manifest(manifest)


def failure_file(result_file: Path) -> Path:
    """Return where a cell that failed has its cause, in place of its result."""
    return result_file.with_suffix(".failed")


def cause_of_failure(result_file: Path) -> str | None:
    file = failure_file(result_file)
    return read_text(file) if file.is_file() else None
