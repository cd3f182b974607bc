"""Observers see each epoch and session once, as it ends, and change nothing."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fscil_plugins import Observer, Trainer, grid, run
from helpers import Nearest, Pixels, runs_of

DIVISION = {"base": 4, "ways": 1, "shots": 2}


def note(file, event):
    with open(file, "a") as opened:
        opened.write(f"{event}\n")


class TwoEpochs(Trainer):
    def train_base(self, training):
        for epoch in (1, 2):
            note("events", "train")
            training.record_epoch(epoch, loss=1 / epoch)
        return {}


class Learner(Nearest):
    def on_session(self, session):
        note("events", "learn")
        super().on_session(session)


class Watcher(Observer):
    def on_epoch(self, epoch):
        note("events", f"epoch-{epoch['epoch']}")

    def on_session_end(self, figures):
        note("events", f"session-{figures['session']}")

    def on_result(self):
        note("events", "result")


class Meddler(Observer):
    def on_session_end(self, figures):
        figures["accuracy"] = -1
        raise RuntimeError("no luck")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.mark.parametrize("is_grid", [False, True])
def test_epochs_and_sessions_come_as_they_end_and_cached_ones_come_too(folder, tmp_path, cache, no_figures, is_grid):
    def events_of_a_run(out):
        (tmp_path / "events").write_text("")
        plugins = [Pixels, TwoEpochs, Learner, Watcher]
        if is_grid:
            grid({"axes": {"plugins": [plugins]}}, out=out, dataset=folder, **DIVISION)
        else:
            run(plugins, dataset=folder, **DIVISION)
        return (tmp_path / "events").read_text().split()

    sessions = ["session-0", "learn", "session-1", "learn", "session-2", "result"]
    assert events_of_a_run("first") == ["train", "epoch-1", "train", "epoch-2", *sessions]
    assert events_of_a_run("second") == ["epoch-1", "epoch-2", *sessions]


def test_a_failing_observer_is_one_warning(features, log):
    watched = run(["np", Meddler], dataset=features, base=6, ways=2)
    assert runs_of(watched) == runs_of(run("np", dataset=features, base=6, ways=2))
    assert sum("no luck" in line for line in log) == 1


def test_tensorboard_gets_each_sessions_metrics(features, tmp_path):
    result = run("np,tensorboard", dataset=features, base=6, ways=2, options={"tensorboard.folder": tmp_path})
    events = EventAccumulator(str(next(tmp_path.glob("*/seed0")))).Reload().Scalars("sessions/accuracy")
    assert [event.value for event in events] == pytest.approx([s["accuracy"] for s in result["runs"][0]["sessions"]])


@pytest.mark.slow
def test_mlflow_has_each_seed_in_its_local_store(folder, tmp_path, log):
    result = run([Pixels, TwoEpochs, "teen", "mlflow"], dataset=folder, seeds=[0, 1], draw="random", **DIVISION)
    run([Pixels, "teen", "mlflow"], dataset=folder, validate=True, **DIVISION)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    *tests, validation = client.search_runs(
        [client.get_experiment_by_name("fscil").experiment_id], order_by=["start_time"]
    )
    for logged, expected in zip(tests, result["runs"], strict=True):

        def history(name, run_id=logged.info.run_id):
            return [metric.value for metric in client.get_metric_history(run_id, name)]

        assert (logged.info.status, logged.data.params["seed"]) == ("FINISHED", str(expected["seed"]))
        assert "teen.alpha" in logged.data.params
        assert history("sessions/accuracy") == [session["accuracy"] for session in expected["sessions"]]
        assert history(next(name for name in logged.data.metrics if name.endswith("/loss"))) == [1, 0.5]
        assert logged.data.metrics["final/last"] == expected["final"]["last"]
    assert all(name.startswith("validation-") for name in validation.data.metrics)
