import pytest

from fscil_plugins import fit, load, run
from helpers import digit_images

pytestmark = [pytest.mark.cuda, pytest.mark.network]


def test_bf16_on_cuda_is_as_accurate_as_fp32():
    auto, exact = (run("dino,np", dataset="digits", precision=precision) for precision in ("auto", "fp32"))
    assert auto["config"]["device"] == "cuda"
    assert auto["summary"]["last"]["mean"] == pytest.approx(exact["summary"]["last"]["mean"], abs=1)


def test_a_training_long_enough_to_be_captured_learns():
    options = {"resnet20.size": 16, "ce.epochs": 100, "ce.batch_size": 32}
    assert run("resnet20,ce,np", options=options, device="cuda")["runs"][0]["sessions"][0]["accuracy"] > 90


def test_a_model_moves_between_devices(folder, tmp_path):
    model = fit(folder, device="cuda", precision="fp32")
    model.add({"seven": digit_images(7, 0, 5)})
    model.save(tmp_path / "model")
    answers = [one.predict(folder / "train/digit 0") for one in (model, load(tmp_path / "model", device="cpu"))]
    assert [answer.label for answer in answers[0]] == [answer.label for answer in answers[1]]
