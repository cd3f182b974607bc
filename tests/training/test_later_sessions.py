"""The kit in `train_session`."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from drifting import Plain
from fscil_plugins import FscilError, option, run
from fscil_plugins.training import ClassSampler, LoopTrainer
from helpers import Nearest, runs_of


class Killed(BaseException):
    pass


class Tuner(LoopTrainer):
    kill_file: str = option("", "If this file exists, the second later session removes it and dies.", output=True)

    def train_session(self, training):
        head = nn.Linear(training.dimensions, training.classes)

        def loss(batch):
            if (
                training.session == 2
                and batch.fraction_done == 0.5
                and self.kill_file
                and Path(self.kill_file).exists()
            ):
                Path(self.kill_file).unlink()
                raise Killed
            return F.cross_entropy(head(training.network(batch.view())), batch.labels)

        self.fit(training, head, loss, epochs=4, lr=1e-4)


def tuned(folder, **keywords):
    options = {"Tuner.milestones": (0.5,), "Tuner.stop_after": 1} | keywords.pop("options", {})
    return run([Plain, Tuner, Nearest], dataset=folder, base=2, ways=2, options=options, **keywords)


def test_each_session_has_its_own_epochs_rate_and_schedule(folder, cache):
    curve = tuned(folder)["runs"][0]["training"]["Tuner"]
    assert [(row["stage"], row["epoch"]) for row in curve] == [
        (f"session {session}", epoch) for session in (1, 2) for epoch in (1, 2, 3, 4)
    ]
    assert [row["learning_rate"] for row in curve] == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5] * 2)


def test_a_run_that_is_killed_within_a_later_session_resumes_there(folder, cache, tmp_path, log):
    (tmp_path / "kill").touch()
    with pytest.raises(Killed):
        tuned(folder, options={"Tuner.kill_file": str(tmp_path / "kill")})
    resumed, unbroken = tuned(folder), tuned(folder, fresh=True)
    assert (resumed["environment"]["trained_backbones"], "Resuming after epoch 1\n" in log) == (1, True)
    assert (runs_of(resumed), resumed["runs"][0]["training"]) == (runs_of(unbroken), unbroken["runs"][0]["training"])


def test_episodes_are_of_the_sessions_own_classes(generator):
    labels = torch.tensor([60, 61, 62]).repeat_interleave(4)
    assert sorted(labels[ClassSampler(labels).episode(5, 2, generator)].tolist()) == [[60, 60], [61, 61], [62, 62]]


def test_a_rate_beside_an_optimiser_is_refused(folder, cache):
    class Both(LoopTrainer):
        def train_session(self, training):
            self.fit(training, nn.Module(), sum, lr=0.1, optimiser=torch.optim.SGD(training.network.parameters()))

    with pytest.raises(FscilError, match="either that or lr"):
        run([Plain, Both, Nearest], dataset=folder, base=2, ways=2)
