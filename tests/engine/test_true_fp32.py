import sys

import pytest

from helpers import own_process

# torch's switches can't all be set back, so this has a process of its own.
PROGRAM = """
import torch
from torch.backends import cuda, cudnn, mkldnn
from fscil_plugins import Classifier, fit

def switches():
    return [one.fp32_precision for one in (cuda.matmul, cudnn.conv, mkldnn.matmul)]

class Watches(Classifier):
    def after_base(self, session):
        assert switches() == ["ieee"] * 3
        assert not cudnn.allow_tf32 and not cuda.matmul.allow_tf32  # The compiler reads these.

    def on_session(self, session):
        pass

    def predict(self, queries):
        return queries.features

for script in (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "cudnn.conv.fp32_precision = 'ieee'",
    "torch.set_float32_matmul_precision('highest'); torch.backends.fp32_precision = 'tf32'",
):
    exec(script)
    before = switches()
    fit({"a": torch.ones(1, 2), "b": torch.zeros(1, 2)}, [Watches])
    assert switches() == before, script
    print(cudnn.allow_tf32 if script == "pass" else torch.get_float32_matmul_precision())
"""


@pytest.mark.slow
def test_hooks_compute_in_true_fp32_whatever_a_script_has_set_and_it_gets_its_settings_back():
    ran = own_process(command=[sys.executable, "-c", PROGRAM])
    assert ran.out.split() == ["True", "medium", "medium", "highest"], ran.err
