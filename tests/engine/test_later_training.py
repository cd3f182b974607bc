"""A trainer with `train_session`, in benchmarks."""

import pytest
import torch
from safetensors.torch import load_file

import drifting
from drifting import Diary, Drift, DriftingMethod, Plain, Watcher, seen
from fscil_plugins import FscilError, grid, run
from helpers import Nearest, Pixels, runs_of
from lab import work_of

DRIFT = """
from fscil_plugins import Trainer, option
class Drift(Trainer):
    step: float = option(1.0, "What a later session adds to the bias.", recipe=False)
    def train_base(self, training):
        FIRST = 1
        training.network[2].bias.data += FIRST
    def train_session(self, training):
        LATER = 1
        training.network[2].bias.data += LATER * self.step
"""


@pytest.fixture
def settings(folder, cache):
    drifting.forget_all()
    return {"dataset": folder, "base": 2, "ways": 2, "shots": 3}


def test_the_trainer_gets_each_later_session_alone_with_what_it_learned_before(settings):
    run([Plain, Drift, Nearest], **settings)
    names = [f"digit {digit}" for digit in range(6)]
    assert seen("train_session") == [
        {"session": 1, "known": 2, "classes": 4, "labels": [2, 2, 2, 3, 3, 3], "names": names[:4], "trained": [0]},
        {"session": 2, "known": 4, "classes": 6, "labels": [4, 4, 4, 5, 5, 5], "names": names, "trained": [0, 1]},
    ]


def test_heads_learn_and_predict_on_the_features_of_that_sessions_network(settings):
    run([Plain, Drift, Watcher], **settings)
    assert seen("learn") == seen("predict") == [100, 101, 103]


def test_a_frozen_backbone_beside_it_encodes_each_image_once(settings):
    result = run([Pixels, Plain, Drift, Nearest], **settings)
    all_images = 2 * 12 + 4 * 3 + 6 * 6
    in_later_sessions = (6 + 4 * 6) + (6 + 6 * 6)
    on_the_map = 3  # These are the shots of the first novel classes, under the last network.
    assert result["runs"][0]["cost"]["cached"] == []
    assert result["environment"]["encoded_images"] == 2 * all_images + in_later_sessions
    assert len(result["runs"][0]["feature_map"]["classes"][-1]["shots"]) == on_the_map


def test_another_head_costs_no_training_and_no_encoding(settings):
    assert work_of(run([Plain, Drift, Nearest], **settings)) == (3, True)
    again = run([Plain, Drift, Watcher], **settings)
    assert (work_of(again), again["runs"][0]["cost"]["cached"]) == ((0, False), ["train", "encode"])
    assert seen("predict") == [100, 101, 103]


def test_a_run_that_goes_on_from_cached_sessions_gives_the_figures_of_a_fresh_one(settings):
    run([Plain, DriftingMethod], **settings, sessions=1)
    resumed = run([Plain, DriftingMethod], **settings)
    assert work_of(resumed)[0] == 1
    assert runs_of(resumed) == runs_of(run([Plain, DriftingMethod], **settings, fresh=True))


def test_a_method_has_both_what_it_trained_and_what_it_learned_as_a_classifier(settings):
    result = run([Plain, DriftingMethod], **settings)
    assert seen("method") == [([0], 2), ([0, 1], 4), ([0, 1, 2], 6)]
    assert result["runs"][0]["stored_images"] == 3


def test_a_method_that_doesnt_classify_shares_its_trainings_and_still_declares_its_images(settings):
    run([Plain, DriftingMethod], **settings)
    result = run([Plain, DriftingMethod(classify=False), Nearest], **settings)
    assert (work_of(result), result["runs"][0]["stored_images"]) == ((0, False), 3)
    assert "The method keeps 3 training images." in result["notes"]


@pytest.mark.parametrize(("constant", "trainings"), [("FIRST", 2), ("LATER", 1)])
def test_an_edit_trains_only_the_sessions_that_it_can_change(lab, constant, trainings):
    lab.write("drift.py", DRIFT)
    plugins = lab.plugins("net.py:Net", "drift.py:Drift", "np")
    run(plugins, **lab.settings)
    lab.set("drift.py", constant, 2)
    assert work_of(run(plugins, **lab.settings)) == (trainings, True)
    assert work_of(run(plugins, options={"Drift.step": 3}, **lab.settings)) == (1, True)


def test_other_shots_train_the_later_sessions_again_on_a_shared_base(settings):
    result = run([Plain, Drift, Nearest], **settings, draw="random", seeds=[0, 1], train_seed=0)
    assert work_of(result)[0] == 1 + 2 * 2


def test_the_curve_has_a_stage_for_each_session_and_observers_see_it_before_that_sessions_figures(settings):
    for _ in ("trained", "cached"):
        result = run([Plain, Drift, Nearest, Diary], **settings)
        assert seen("diary") == ["base", 0, "session 1", 1, "session 2", 2]
        assert [row["loss"] for row in result["runs"][0]["training"]["Drift"]] == [0, 1, 2]


def test_the_cells_of_a_grid_share_the_trainings(settings, no_figures, tmp_path):
    grid({"axes": {"plugins": [[Plain, Drift, Nearest], [Plain, Drift, Watcher]]}}, out=tmp_path / "grid", **settings)
    assert (len(seen("train_session")), seen("predict")) == (2, [100, 101, 103])


def test_it_must_be_the_last_trainer_of_its_backbone(settings):
    with pytest.raises(FscilError, match="'Drift' trains in later sessions, so it must be the last trainer"):
        run([Plain, Drift, "ce", Nearest], **settings)


def test_exported_weights_are_the_last_sessions_and_name_all_that_they_saw(settings, tmp_path):
    run([Plain, Drift, Nearest], **settings, export_weights=tmp_path / "last.pth")
    saved = torch.load(tmp_path / "last.pth")
    assert saved["params"]["module.encoder.1.bias"][0] == 103
    assert (len(saved["base_classes"]), len(saved["images_seen"])) == (6, 2 * 12 + 4 * 3)
    with pytest.raises(FscilError, match="is for 6 base classes, and this run has 2"):
        run([Plain, "checkpoint", Nearest], options={"checkpoint.file": tmp_path / "last.pth"}, **settings)
    options = {"checkpoint.file": tmp_path / "last.pth", "checkpoint.transfer": True}
    result = run([Plain, "checkpoint", Nearest], options=options, **settings)
    assert any("was trained on 12 of the shots" in caveat for caveat in result["caveats"])


def test_a_features_file_is_the_last_sessions_and_serves_no_benchmark(fscil, folder, cache, tmp_path):
    file, sizes = tmp_path / "features.safetensors", ["--base", 2, "--ways", 2]
    plugins = f"{drifting.__file__}:Plain,{drifting.__file__}:Drift"
    assert fscil("features", "--plugins", plugins, "--dataset", folder, *sizes, "--out", file).code == 0
    assert load_file(file)["test.features"][:, 0].unique().tolist() == [103]
    fscil("run", "--plugins", "np", "--dataset", file, *sizes).refused("was trained on classes or images")
