"""Metric plugins, and the figures that every run has beside its accuracies."""

import time

import numpy as np
import pytest
import torch
from sklearn.metrics import top_k_accuracy_score

from fscil_plugins import Answers, FscilError, Metric, fit, run
from fscil_plugins._plugins.discovery import find_plugin
from helpers import Nearest, digit_features, read_csv, runs_of

SIZES = {"base": 6, "ways": 2}


def metric_class(measure, figures=None):
    return type("Mine", (Metric,), {"figures": figures or {"mine": "lower"}, "measure": measure})


def test_a_metric_gets_each_sessions_scores_with_their_labels(features, monkeypatch):
    monkeypatch.setattr("fscil_plugins._benchmark.sessions._QUERIES_AT_ONCE", 50)

    def errors(self, answers):
        assert answers.scores.shape == (20 * sum(answers.session_sizes), sum(answers.session_sizes))
        return {"mine": 100 * (answers.scores.argmax(1) != answers.labels).double().mean()}

    result = run("np", metrics=[metric_class(errors)], dataset=features, **SIZES)
    (record,) = result["runs"]
    assert [one["mine"] + one["accuracy"] for one in record["sessions"]] == pytest.approx([100] * 3)
    assert result["summary"]["mine"]["mean"] == record["final"]["mine"] == record["sessions"][-1]["mine"]
    assert (result["config"]["plugins"], result["config"]["metrics"]) == ("np", {"mine": "lower"})


def test_a_metric_cannot_change_another_figure(features):
    def vandal(self, answers):
        answers.scores.zero_()
        answers.labels.zero_()
        return {"mine": torch.rand(1)}

    class Guessing(Nearest):
        def predict(self, queries):
            return super().predict(queries) + 300 * torch.randn(len(queries.features), len(self.means))

    sessions = []
    for metrics in (["top5"], [metric_class(vandal), "top5"]):
        torch.manual_seed(0)
        (record,) = runs_of(run([Guessing], metrics=metrics, dataset=features, **SIZES))
        sessions.append([one | {"mine": None} for one in record["sessions"]])
    assert sessions[0] == sessions[1]


@pytest.mark.parametrize(
    ("measure", "figures", "message"),
    [
        (lambda self: 1 / 0, None, "'Mine' failed in measure: ZeroDivisionError"),
        (lambda self: 0.5, None, "must return a dict of mine from measure, not float"),
        (lambda self: {"other": 1}, None, "must return a dict of mine from measure, not other"),
        (lambda self: {"mine": float("nan")}, None, "returned nan for mine"),
        (lambda self: {"mine": None}, None, "returned None for mine"),
        (lambda self: {}, {"mine": "up"}, "must declare its figures"),
        (lambda self: {}, {"last": "higher"}, "'last', but that name is taken"),
        (lambda self: {}, {"two words": "higher"}, "named by one word"),
    ],
)
def test_a_faulty_metric_is_named(features, measure, figures, message):
    with pytest.raises(FscilError, match=message):
        run("np", metrics=[metric_class(measure, figures)], dataset=features, **SIZES)


def test_metrics_are_for_benchmarks_and_nothing_else_is_a_metric(features):
    with pytest.raises(FscilError, match="'ncm' is no metric"):
        run("np", metrics="ncm", dataset=features, **SIZES)
    with pytest.raises(FscilError, match="has no place in a model"):
        fit(digit_features(), plugins="np,top5")


def test_top5_and_ece_match_their_definitions():
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(12, (500,), generator=generator)
    scores = 2 * torch.randn(500, 12, generator=generator) + 3 * torch.eye(12)[labels]
    answers = Answers(scores=scores, confidence=scores.softmax(1).amax(1), labels=labels, session_sizes=(12,))
    assert find_plugin("top5").cls().measure(answers)["top5"] == pytest.approx(
        100 * top_k_accuracy_score(labels, scores, k=5)
    )

    confidence = scores.double().softmax(1).amax(1).numpy()
    is_correct = (scores.argmax(1) == labels).numpy()
    expected = 0
    for low in np.arange(15) / 15:
        inside = (low < confidence) & (confidence <= low + 1 / 15)
        if inside.any():
            expected += 100 * inside.mean() * abs(is_correct[inside].mean() - confidence[inside].mean())
    assert find_plugin("ece").cls().measure(answers)["ece"] == pytest.approx(expected)


def test_the_matrix_and_the_classes_agree_with_shorter_runs_and_with_the_predictions(features, tmp_path, no_figures):
    (record,) = run("np", dataset=features, out=tmp_path, **SIZES)["runs"]
    (shorter,) = run("np", dataset=features, sessions=1, **SIZES)["runs"]
    first = [record["sessions"][0]["accuracy"]]
    assert record["accuracy_matrix"] == [first, shorter["session_accuracy"], record["session_accuracy"]]

    predictions = read_csv(tmp_path / "predictions.csv")
    correct = [sum(row["class"] == row["predicted"] == name for row in predictions) for name in record["class_names"]]
    assert record["class_accuracy"] == [5 * count for count in correct]
    assert [float(row["accuracy"]) for row in read_csv(tmp_path / "class_accuracy.csv")] == record["class_accuracy"]
    assert read_csv(tmp_path / "accuracy_matrix.csv")[1]["1"] == str(shorter["session_accuracy"][1])


def test_the_cost_has_each_stage_and_the_learned_bytes(lab, no_figures):
    class Sleepy(Nearest):
        def after_base(self, session):
            time.sleep(0.05)
            super().after_base(session)

    plugins = [lab.plugins("net.py:Net", "shift.py:Shift"), Sleepy]
    first, again = (run(plugins, out=lab.folder / "out", **lab.settings)["runs"][0]["cost"] for _ in range(2))
    assert list(first["seconds"]) == ["train", "encode", "learn", "predict"]
    assert first["seconds"]["learn"] >= 0.05
    assert (first["cached"], again["cached"]) == ([], ["train", "encode"])
    assert first["state_bytes"] == 4 * (48 * 6 + 6 + 4 * 6)  # A linear layer, and four means.
    assert first["peak_memory"] > first["state_bytes"]
    (row,) = read_csv(lab.folder / "out/costs.csv")
    assert (row["train_seconds"], row["learn_seconds"]) == ("", str(again["seconds"]["learn"]))
