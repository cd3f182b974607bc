"""A model stays calibrated as it grows."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fscil_builtin.classifiers import looks
from fscil_plugins import FscilError, fit, load
from helpers import REPOSITORY, Nearest, digit_features, probabilities

QUERIES = torch.cat(list(digit_features(start=100, stop=103).values()))


@pytest.mark.parametrize("base_images", [30, 5])
def test_a_model_that_grew_from_3_classes_to_100_means_its_probabilities(data, base_images):
    tensors = load_file(data / "features/cub-dinov2.safetensors")
    by_class = [tensors["train.features"][tensors["train.labels"] == label] for label in range(100)]
    model = fit({str(label): by_class[label][:base_images] for label in range(3)})
    model.add({str(label): by_class[label][:5] for label in range(3, 100)})
    answers = model.predict(torch.cat([rows[5:15] for rows in by_class[3:]]), top=1, reject=0.05)
    accuracy = np.mean([int(answer.top[0][0]) == 3 + row // 10 for row, answer in enumerate(answers)])
    assert np.mean([answer.top[0][1] for answer in answers]) == pytest.approx(accuracy, abs=0.04)
    assert np.mean([answer.label is None for answer in answers]) == pytest.approx(0.05, abs=0.025)


def test_on_weak_features_a_score_is_chosen_that_beats_the_cosine(data):
    """The cosine with the centroid rejects under a quarter here."""
    tensors = load_file(data / "features/flowers-resnet18.safetensors")
    by_class = [tensors["train.features"][tensors["train.labels"] == label] for label in range(60)]
    model = fit({str(label): by_class[label][10:] for label in range(40)})
    rejection = model.evaluate({str(label): rows[:10] for label, rows in enumerate(by_class)}).rejection
    assert 2 < rejection.known_rejected < 8
    assert rejection.unknown_rejected > 29


def test_saving_between_edits_changes_nothing(tmp_path):
    def grow(between):
        model = fit(digit_features(range(4), stop=20))
        for edit in (
            lambda model: model.add(digit_features([4, 5], stop=5)),
            lambda model: model.remove("1"),
            lambda model: model.add(digit_features([0, 4, 6], 20, 24), extend=True),
        ):
            edit(model)
            model = between(model)
        return model

    def through_a_file(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    in_memory, reloaded = (
        probabilities(grow(lambda model: model), QUERIES),
        probabilities(grow(through_a_file), QUERIES),
    )
    assert reloaded == [pytest.approx(row, abs=1e-3) for row in in_memory]


def test_a_head_that_refuses_the_folds_keeps_the_first_calibration(log):
    class FiveShots(Nearest):
        def on_session(self, session):
            if session.class_counts().min() < 5:
                raise FscilError("It takes five shots.")
            super().on_session(session)

    model = fit(digit_features(range(3)), [FiveShots])
    model.add(digit_features([3], stop=5))
    assert len(model.predict(QUERIES, reject=0.1)) == len(QUERIES)
    assert "keeps its earlier calibration" in log[-1]


def test_the_folds_take_the_settings_that_the_whole_model_chose(monkeypatch):
    """Other settings would give the folds' logits another scale than the model's own."""
    sizes_chosen_on = []
    choose = looks.choose_hyperparameters

    def note_and_choose(session):
        sizes_chosen_on.append(len(session.features))
        return choose(session)

    monkeypatch.setattr(looks, "choose_hyperparameters", note_and_choose)
    model = fit(digit_features(range(6), stop=10))
    assert len(model.predict(QUERIES, reject=0.1)) == len(QUERIES)
    assert len(sizes_chosen_on) == 1 and sizes_chosen_on[0] > 50


def test_a_stored_model_that_has_grown_opens_and_grows_on():
    """Never make this file again: every later release must open it as it is."""
    model = load(REPOSITORY / "tests/files/format-2-grown.safetensors", device="cpu")
    expected = json.loads((REPOSITORY / "tests/files/format-2-grown.json").read_text())
    for _ in range(2):
        answers = model.predict(QUERIES, reject=0.1)
        assert [answer.label for answer in answers] == expected["labels"]
        assert [answer.top[0][1] for answer in answers] == pytest.approx(expected["probabilities"], abs=2e-3)
        model.add(digit_features([9], stop=5))
        model.remove("9")
    assert len(model.evaluate(digit_features([0, 5], stop=3)).trained_on) == 6
