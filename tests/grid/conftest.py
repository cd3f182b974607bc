import shutil

import pytest

from helpers import REPOSITORY, write_features

RUN = '[run]\ndataset = "digits.safetensors"\nbase = 6\nways = 2\ndraw = "random"\n'

MINE = """
from pathlib import Path
import watched
from fscil_plugins import option

class Watched(watched.Watched):
    log: Path | None = option(None, "Gets a line for each fit.", output=True)
"""


@pytest.fixture
def grid(tmp_path, no_figures):
    """A function that writes a grid file beside its data and its plugins. The text goes after the shared `[run]`."""
    write_features(tmp_path / "digits.safetensors")
    shutil.copyfile(REPOSITORY / "tests/files/plugins.py", tmp_path / "watched.py")
    (tmp_path / "mine.py").write_text(MINE)

    def write(text):
        (tmp_path / "grid.toml").write_text(RUN + text)
        return tmp_path / "grid.toml"

    return write
