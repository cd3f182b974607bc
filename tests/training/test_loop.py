"""The training loop: its schedules, its precision, and resuming."""

import pytest
import torch
from torch import nn

from builtin.short_trainings import short_run
from fscil_builtin.trainers.ce import CrossEntropy
from fscil_plugins import FscilError
from fscil_plugins._data import images
from fscil_plugins._engine.encoding import fidelity
from fscil_plugins.training import _loop
from helpers import kill_when, runs_of


@pytest.fixture
def convolution_types(monkeypatch):
    """The types of all convolutions' outputs from now on, apart for passes with and without gradients."""
    monkeypatch.setattr(fidelity, "IMAGES_CHECKED", 0)  # The check would add passes in fp32.
    types = {"training": set(), "inference": set()}

    def record(module, inputs, output):
        if isinstance(module, nn.Conv2d):
            types["training" if output.requires_grad else "inference"].add(output.dtype)

    with nn.modules.module.register_module_forward_hook(record):
        yield types


def rates_of(result):
    return [row["learning_rate"] for row in result["runs"][0]["training"]["ce"]]


def switch_to_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "other cache"))


@pytest.mark.parametrize(("epochs", "around_milestones"), [(200, (119, 120, 160)), (30, (17, 18, 24))])
def test_milestones_stretch_with_the_epochs(epochs, around_milestones):
    factors = [CrossEntropy().rate_factor(epoch / epochs) for epoch in around_milestones]
    assert factors == pytest.approx([1, 0.1, 0.01])


def test_the_cosine_schedule_has_half_the_rate_at_half_time():
    assert CrossEntropy(schedule="cosine").rate_factor(0.5) == pytest.approx(0.5)


def test_each_epoch_trains_at_its_scheduled_rate(folder, cache):
    result = short_run("ce", "np", folder, {"ce.epochs": 5, "ce.lr": 0.2}, base_shots=2)
    assert rates_of(result) == pytest.approx([0.2, 0.2, 0.2, 0.02, 0.002])


def test_a_warm_up_rises_step_by_step_and_an_early_stop_keeps_the_schedule(folder, cache):
    options = {"ce.epochs": 100, "ce.stop_after": 4, "ce.lr": 0.01, "ce.warmup_steps": 4, "ce.batch_size": 4}
    result = short_run("ce", "np", folder, options, base_shots=2)  # An epoch has two steps.
    assert rates_of(result) == pytest.approx([0.001, 0.0055, 0.01, 0.01])


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("ce", "fp32"),
        ("ce", "bf16"),
        ("alice", "bf16"),
        ("cec", "bf16"),
        ("fact", "bf16"),
        ("savc", "bf16"),
        ("nc-fscil", "bf16"),
        ("cfscil", "bf16"),
    ],
)
def test_training_and_encoding_compute_in_the_chosen_precision(name, precision, folder, cache, convolution_types):
    options = {f"{name}.epochs": 1, "resnet20.size": 8}
    result = short_run(name, "np", folder, options, base_shots=3, precision=precision)
    assert result["config"]["precision"] == precision
    assert result["environment"]["trained_backbones"] == 1

    expected = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    assert convolution_types == {"training": {expected}, "inference": {expected}}


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_a_killed_training_resumes_to_the_same_weights(optimiser, fscil, folder, cache, monkeypatch, tmp_path):
    arguments = ["run", "--plugins", "resnet20,ce,np", "--dataset", folder, "--base", 4, "--ways", 2, "--json"]
    arguments += ["--set", "ce.epochs=12", "--set", "resnet20.size=16", "--device", "cpu"]
    arguments += ["--set", f"ce.optimiser={optimiser}", "--set", "ce.lr=0.01", "--set", "ce.warmup_steps=6"]
    kill_when(lambda: list(cache.glob("trained/*.checkpoints/base.safetensors")), *arguments)

    resumed = fscil(*arguments)
    assert "Resuming after epoch" in resumed.err
    assert not list(cache.glob("trained/*.checkpoints"))

    switch_to_an_empty_cache(monkeypatch, tmp_path)
    assert runs_of(resumed.json) == runs_of(fscil(*arguments).json)
    (first,), (second,) = (folder.glob("trained/*.safetensors") for folder in (cache, tmp_path / "other cache"))
    assert first.read_bytes() == second.read_bytes()


# CEC has two stages of two epochs, so both methods fail in their last epoch.
@pytest.mark.slow
@pytest.mark.parametrize(("name", "total_epochs"), [("cec", 4), ("savc", 2)])
def test_a_nan_loss_is_named_and_loses_no_checkpoint(name, total_epochs, folder, cache, monkeypatch, tmp_path):
    started_epochs = []
    run_epoch = _loop._run_epoch

    def poison_the_last_epoch_once(training, canvases, stage, epoch):
        started_epochs.append(epoch)
        if len(started_epochs) == total_epochs:
            next(stage.modules.parameters()).data.fill_(torch.nan)
        return run_epoch(training, canvases, stage, epoch)

    monkeypatch.setattr(_loop, "_run_epoch", poison_the_last_epoch_once)
    with pytest.raises(FscilError, match=r"NaN or infinite in epoch 2. Lower lr. The checkpoint of epoch 1 is kept"):
        short_run(name, dataset=folder, device="cpu")

    resumed = short_run(name, dataset=folder, device="cpu")
    assert len(started_epochs) == total_epochs + 1

    switch_to_an_empty_cache(monkeypatch, tmp_path)
    assert runs_of(resumed) == runs_of(short_run(name, dataset=folder, device="cpu"))


def test_images_that_are_too_many_for_memory_train_the_same_from_disk(folder, cache, monkeypatch, tmp_path):
    in_memory = short_run("ce", "np", folder, device="cpu")

    monkeypatch.setattr(images, "_MOST_BYTES_IN_MEMORY", 0)
    switch_to_an_empty_cache(monkeypatch, tmp_path)
    assert runs_of(short_run("ce", "np", folder, device="cpu")) == runs_of(in_memory)


def test_a_step_that_does_not_fit_says_what_to_change(folder, cache, monkeypatch):
    def too_large(training, stage, batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(_loop, "_take_step", too_large)
    with pytest.raises(FscilError, match=r"A step on \d+ images doesn't fit.*batch_size.*--precision bf16"):
        short_run("ce", "np", folder, precision="fp32")
