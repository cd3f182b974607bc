import json
import shutil

import pytest

from fscil_plugins import run
from helpers import REPOSITORY, digit_images

FILES = REPOSITORY / "tests/files"


def run_beside_old_checkpoints(cache, **settings):
    shutil.copytree(FILES / "format-1-checkpoints", cache / "trained")
    data = tuple({str(digit): digit_images(digit, *span) for digit in range(4)} for span in ((0, 8), (8, 12)))
    plugins = f"{FILES}/format-1-plugins.py:Projected,ce,np"
    return run(plugins, dataset=data, base=3, ways=1, options={"ce.epochs": 3}, device="cpu", **settings)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_training_that_the_first_release_left_goes_on_unless_it_is_fresh(fresh, cache, log):
    """Never make these files again: every later release must open them as they are."""
    result = run_beside_old_checkpoints(cache, fresh=fresh)
    expected = json.loads((FILES / "format-1-plugins.json").read_text())["mean_logits"]
    assert result["runs"][0]["diagnostics"]["np"][0]["mean_logits"][0] == pytest.approx(expected, abs=1e-3)
    assert ("Resuming after epoch 2\n" in log) != fresh
    assert any("didn't record the code" in line for line in log) != fresh


@pytest.mark.parametrize(("precision", "resumes"), [("auto", True), ("bf16", False)])
def test_the_same_command_goes_on_where_auto_has_become_bf16(precision, resumes, native_bf16, cache, log):
    assert run_beside_old_checkpoints(cache, precision=precision)["config"]["precision"] == "bf16"
    assert ("Resuming after epoch 2\n" in log) == resumes
