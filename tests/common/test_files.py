"""Files are written whole, and what a kill leaves is removed by the next writer."""

import subprocess
import sys

from fscil_plugins._common.files import replacing, write_text
from fscil_plugins._common.scratch import scratch_folder

KILLED_WRITER = """
import os, pathlib, sys
from fscil_plugins._common.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.with_name(".tmp of a library").write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_write_into_a_folder_removes_what_a_killed_one_left(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "killed"]).returncode == -9
    assert list(tmp_path.iterdir())
    write_text(tmp_path / "other", "text")
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_a_write_leaves_the_scratch_of_a_living_one_alone(tmp_path):
    with replacing(tmp_path / "first") as scratch:
        scratch.write_text("first")
        write_text(tmp_path / "second", "second")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "first", "second": "second"}


def test_scratch_beside_an_output_has_the_usual_rights_and_that_among_temporary_files_is_private(tmp_path):
    (tmp_path / "usual").mkdir()
    with scratch_folder(tmp_path) as beside, scratch_folder() as temporary:
        assert beside.stat().st_mode == (tmp_path / "usual").stat().st_mode
        assert temporary.stat().st_mode & 0o077 == 0
