import pytest

from fscil_plugins import run
from helpers import own_process

pytestmark = [pytest.mark.cuda, pytest.mark.slow]


def test_the_doctor_finds_no_fault():
    ran = own_process("doctor", "--device", "cuda")
    assert ran.code == 0, ran.out


@pytest.mark.network
def test_pretrained_weights_are_as_accurate_in_the_cards_precision_as_in_fp32():
    auto, exact = (run("dino,np", dataset="digits", precision=precision) for precision in ("auto", "fp32"))
    assert auto["config"]["device"] == "cuda"
    assert auto["summary"]["last"]["mean"] == pytest.approx(exact["summary"]["last"]["mean"], abs=1)
