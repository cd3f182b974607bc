"""The loop on its own, with any optimiser and schedule."""

import contextlib
import random
import time

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import lr_scheduler

from fscil_plugins import Checkpoints, FscilError, Images, Preprocessing, Training
from fscil_plugins._data.python_inputs import read_images
from fscil_plugins.training import Stage, run_stage, shuffled_batches
from helpers import digit_images

CPU = torch.device("cpu")
IMAGES = list(read_images(digit_images(0, 0, 6) + digit_images(1, 0, 6)))


class Killed(BaseException):
    pass


def new_training(folder):
    """Return a training of a tiny network, and the list that gets its curve."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.2), nn.Flatten(), nn.Linear(72, 2))
    curve = []
    training = Training(
        network=network.to(memory_format=torch.channels_last),
        dimensions=2,
        images=Images(IMAGES, Preprocessing(size=8, resize=8), CPU, None),
        labels=torch.tensor([0] * 6 + [1] * 6),
        classes=2,
        class_names=("a", "b"),
        total_classes=None,
        exports={},
        checkpoints=Checkpoints(folder),
        curve=curve,
        bf16=False,
        device=CPU,
        generator=torch.Generator().manual_seed(0),
    )
    return training, curve


def stage_of(training, optimiser, **fields):
    def loss(batch):
        return F.cross_entropy(training.network(batch.view()), batch.labels)

    fields = {"loss": loss, "epochs": 4, "batches": lambda: shuffled_batches(12, 4, training.generator)} | fields
    return Stage(name="own", modules=training.network, optimiser=optimiser, **fields)


def adamw_with_warm_up(network):
    groups = [{"params": network[0].parameters(), "lr": 0.001}, {"params": network[1:].parameters()}]
    optimiser = torch.optim.AdamW(groups, lr=0.01, fused=True)
    phases = [lr_scheduler.LinearLR(optimiser, total_iters=4), lr_scheduler.CosineAnnealingLR(optimiser, 8)]
    return optimiser, {"schedule": lr_scheduler.SequentialLR(optimiser, phases, [4]), "schedule_by": "step"}


def sgd_with_one_cycle(network):
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9)
    return optimiser, {"schedule": lr_scheduler.OneCycleLR(optimiser, 0.05, total_steps=12), "schedule_by": "step"}


def nadam_by_epoch(network):
    optimiser = torch.optim.NAdam(network.parameters())
    return optimiser, {"schedule": lr_scheduler.ExponentialLR(optimiser, 0.5)}


def rmsprop_on_plateaus(network):
    optimiser = torch.optim.RMSprop(network.parameters(), lr=0.001)
    return optimiser, {"schedule": lr_scheduler.ReduceLROnPlateau(optimiser, patience=0, threshold=0.99)}


@pytest.mark.parametrize("recipe", [adamw_with_warm_up, sgd_with_one_cycle, nadam_by_epoch, rmsprop_on_plateaus])
def test_an_interrupted_stage_ends_with_the_same_weights_and_curve(recipe, tmp_path):
    def train(folder, steps_until_kill=None):
        training, curve = new_training(folder)
        steps = []

        def count_step():
            steps.append(1)
            if len(steps) == steps_until_kill:
                raise Killed

        optimiser, fields = recipe(training.network)
        run_stage(training, stage_of(training, optimiser, after_step=count_step, **fields))
        return training.network.state_dict(), curve, len(steps)

    weights, curve, _ = train(tmp_path / "unbroken")
    assert curve[-1]["learning_rate"] != curve[0]["learning_rate"]

    with pytest.raises(Killed):
        train(tmp_path / "broken", steps_until_kill=8)
    resumed_weights, resumed_curve, steps = train(tmp_path / "broken")
    assert steps == 9  # It resumes from the first epoch, since no minute had passed.
    assert resumed_curve == curve
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)


def test_the_places_around_a_step_see_its_gradient_and_its_result(tmp_path):
    training, _ = new_training(tmp_path)
    bias = training.network[-1].bias
    start = bias.detach().clone()
    after_steps = []
    stage = stage_of(
        training,
        torch.optim.SGD([bias], lr=1),
        epochs=1,
        before_epoch=lambda: after_steps.append(training.network.training),
        before_step=lambda: bias.grad.fill_(1),
        after_step=lambda: after_steps.append(float((start - bias.detach())[0])),
    )
    run_stage(training, stage)
    assert after_steps == pytest.approx([True, 1, 2, 3])
    assert not training.network.training


def test_the_curve_has_the_mean_loss_and_the_accuracy_over_all_images(tmp_path):
    training, curve = new_training(tmp_path)

    def loss(batch):
        batch.record_accuracy(torch.tensor([[1.0, 0]]).expand(len(batch.labels), 2))
        return 0 * training.network(batch.view()).sum() + len(batch.rows)

    batches = [torch.tensor([0, 1]), torch.tensor([2, 6, 7, 8, 9, 10])]
    optimiser = torch.optim.SGD(training.network.parameters(), lr=0.5)
    run_stage(training, stage_of(training, optimiser, epochs=1, loss=loss, batches=lambda: batches))
    assert curve == [{"stage": "own", "epoch": 1, "loss": 4, "accuracy": 37.5, "learning_rate": 0.5}]


def test_views_are_drawn_one_by_one_and_normalised(tmp_path):
    training, _ = new_training(tmp_path)
    seen = {}

    def loss(batch):
        seen["random"] = batch.views(2)
        seen["white"] = batch.view(lambda canvases, side, generator: torch.ones(len(canvases.pixels), 3, side, side))
        return training.network(seen["white"]).sum()

    run_stage(training, stage_of(training, torch.optim.SGD(training.network.parameters()), epochs=1, loss=loss))
    assert not torch.equal(*seen["random"])
    assert seen["white"][0, 0, 0, 0].item() == pytest.approx((1 - 0.485) / 0.229)


def test_a_stage_whose_modules_have_no_state_still_trains(tmp_path):
    training, curve = new_training(tmp_path)
    stage = stage_of(training, torch.optim.SGD(training.network.parameters(), 0.1))
    run_stage(training, attrs.evolve(stage, modules=nn.Identity()))
    assert len(curve) == 4


def test_a_stage_without_batches_is_refused(tmp_path):
    training, _ = new_training(tmp_path)
    with pytest.raises(FscilError, match="'own' has no batches"):
        run_stage(training, stage_of(training, torch.optim.SGD(training.network.parameters()), batches=list))


@pytest.mark.parametrize("train_mode", [False, True])
def test_batch_norm_keeps_its_statistics_outside_the_training_mode(tmp_path, train_mode):
    training, _ = new_training(tmp_path)
    run_stage(training, stage_of(training, torch.optim.SGD(training.network.parameters(), 0.1), train_mode=train_mode))
    assert bool(training.network[1].running_mean.any()) == train_mode


def test_a_resumed_stage_draws_from_numpy_and_python_what_an_uninterrupted_one_does(tmp_path):
    def draws_of(folder, killed_at=None):
        training, _ = new_training(folder)
        draws = {}

        def loss(batch):
            if batch.fraction_done == killed_at:
                raise Killed
            draws[batch.fraction_done] = np.random.beta(1, 1), random.random()
            return training.network(batch.view()).sum()

        with contextlib.suppress(Killed):
            run_stage(training, stage_of(training, torch.optim.SGD(training.network.parameters(), 0.1), loss=loss))
        return draws

    whole = draws_of(tmp_path / "whole")
    assert draws_of(tmp_path / "resumed", killed_at=0.5) | draws_of(tmp_path / "resumed") == whole
    assert len(set(whole.values())) == 4


@pytest.fixture
def clock(monkeypatch):
    """A list of the seconds that have passed, for a test to append to."""
    passed = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(passed))
    return passed


def test_checkpoints_come_by_the_minute_and_a_divergence_names_the_last(tmp_path, clock, monkeypatch):
    saved = []
    monkeypatch.setattr(Checkpoints, "save", lambda self, name, tensors: saved.append(len(tensors["history"])))

    def train(poisoned_epoch=None):
        training, _ = new_training(tmp_path)

        def before_epoch():
            clock.append(25)
            if len(clock) == poisoned_epoch:
                training.network[0].bias.data.fill_(torch.nan)

        optimiser = torch.optim.SGD(training.network.parameters(), 0.1)
        run_stage(training, stage_of(training, optimiser, epochs=9, before_epoch=before_epoch))

    train()
    assert saved == [1, 4, 7, 9]
    clock.clear()
    with pytest.raises(FscilError, match=r"in epoch 6. Lower lr. The checkpoint of epoch 4 is kept"):
        train(poisoned_epoch=6)


def test_the_time_left_names_its_stage_and_leaves_out_the_first_epoch(tmp_path, clock, log):
    training, _ = new_training(tmp_path)
    optimiser = torch.optim.SGD(training.network.parameters(), 0.1)
    run_stage(training, stage_of(training, optimiser, before_epoch=lambda: clock.append(10 if clock else 500)))
    assert [line.strip().partition(", ")[2] for line in log if "loss" in line] == [
        "500.0 s",
        "10.0 s. The rest of the stage 'own' takes about 0:00:20",
        "10.0 s. The rest of the stage 'own' takes about 0:00:10",
        "10.0 s",
    ]
