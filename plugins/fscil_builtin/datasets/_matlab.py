"""Reads the MATLAB files in which some data sets keep their labels."""

from pathlib import Path
from typing import Any


def read_matlab_file(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    with path.open("rb") as file:
        try:
            return loadmat(file, squeeze_me=True)
        except (MatReadError, OSError) as error:
            raise ValueError(f"{path.name} is damaged: {error}") from error
