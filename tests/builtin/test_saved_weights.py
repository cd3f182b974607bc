"""A backbone's `weights` and the trainer `checkpoint` find the network wherever a training script has put it."""

import fractions
import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from fscil_builtin.backbones.catalogue import DinoV2
from fscil_builtin.backbones.timm_model import TimmModel
from fscil_builtin.trainers._saved_network import SavedNetwork
from fscil_plugins import FscilError, fit, load, run
from helpers import PHOTO


def random_state(seed, name="test_resnet", **arguments):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return timm.create_model(name, num_classes=0, **arguments).state_dict()


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


MAIN, OTHER = random_state(0), random_state(1)
HEAD = torch.ones(4, 96)
MOMENTUM = {"state": {0: {"momentum_buffer": OTHER["conv1.0.weight"]}}}


def as_backbone(file, entry):
    backbone = TimmModel(model="test_resnet", weights=file, entry=entry)
    weights = backbone.describe()
    return backbone.build(weights, 32).state_dict(), list(weights.notes)


def as_checkpoint(file, entry):
    saved = SavedNetwork.read(file, entry)
    saved.load_into(network := timm.create_model("test_resnet", num_classes=0))
    return network.state_dict(), saved.weights.notes()


@pytest.fixture(params=[as_backbone, as_checkpoint])
def read(request, tmp_path):
    def state_and_notes(checkpoint, entry=None):
        torch.save(checkpoint, tmp_path / "saved.pth")
        return request.param(tmp_path / "saved.pth", entry)

    return state_and_notes


@pytest.mark.parametrize(
    "checkpoint",
    [
        under("module._orig_mod.", MAIN) | {"n_averaged": torch.tensor(3)},
        under("trunk.body.", MAIN) | {"trunk.neck.weight": HEAD},
        {"run": {"best": under("net.", MAIN | {"projection_head.0.weight": HEAD})}, "optimizer": MOMENTUM},
        {"first": MAIN, "again": MAIN},
        {"state_dict": MAIN | {"criterion.weight": HEAD}, "settings": fractions.Fraction(1, 3), "means": np.ones(3)},
    ],
)
def test_a_lone_network_is_found_without_a_word(read, checkpoint):
    state, notes = read(checkpoint)
    torch.testing.assert_close(state, MAIN)
    assert notes == []


@pytest.mark.parametrize(
    ("checkpoint", "taken", "other"),
    [
        ({"model_ema": under("module.", OTHER), "model": MAIN}, "model", "model_ema"),
        ({"student": under("backbone.", OTHER), "teacher": under("backbone.", MAIN)}, "teacher", "student"),
        ({"teacher": OTHER, "state_dict": MAIN}, "state_dict", "teacher"),
        (under("encoder_k.", OTHER) | under("encoder_q.", MAIN), "encoder_q", "encoder_k"),
        ({"modelEma": OTHER, "trained": MAIN}, "trained", "modelEma"),
        ({"folds": [MAIN, OTHER]}, "folds.0", "folds.1"),
        ({"ema": OTHER, **MAIN}, "the top level", "ema"),
    ],
)
def test_of_several_networks_it_names_its_own_and_takes_the_users(read, checkpoint, taken, other):
    state, (note,) = read(checkpoint)
    torch.testing.assert_close(state, MAIN)
    assert f"takes {taken} if that fits, and not {other}." in note
    state, notes = read(checkpoint, entry=other)
    torch.testing.assert_close(state, OTHER)
    assert notes == []
    with pytest.raises(FscilError, match=f"no entry 'best'. It has .*{other}"):
        read(checkpoint, entry="best")


def test_a_deeper_network_is_not_cut_to_fit(read):
    with pytest.raises(FscilError, match=r"unexpected keys, such as layer1\.1\."):
        read({"model": under("backbone.", random_state(0, layers=(2, 1, 1, 1)))})


def test_the_head_is_that_of_the_chosen_network(tmp_path):
    twins = {
        "ema": under("encoder.", OTHER) | {"fc.weight": -HEAD},
        "net": under("encoder.", MAIN) | {"fc.weight": HEAD},
    }
    torch.save(twins, file := tmp_path / "saved.pth")
    assert SavedNetwork.read(file).head.equal(HEAD) and SavedNetwork.read(file, "ema").head.equal(-HEAD)
    torch.save(twins["net"] | under("ema.", twins["ema"]), file)
    assert SavedNetwork.read(file).head.equal(HEAD) and SavedNetwork.read(file, "ema").head.equal(-HEAD)

    deeper = random_state(0, layers=(2, 1, 1, 1))
    torch.save({"teacher": deeper | {"fc.weight": -HEAD}, "student": MAIN | {"fc.weight": HEAD}}, file)
    assert SavedNetwork.read(file).load_into(timm.create_model("test_resnet", num_classes=0)).head.equal(HEAD)


def test_a_result_says_which_was_taken_and_the_cache_tells_them_apart(folder, tmp_path):
    torch.save({"model": MAIN, "model_ema": OTHER}, file := tmp_path / "saved.pth")
    options = {"timm.model": "test_resnet", "timm.weights": file, "timm.size": 16}
    for _ in range(2):
        assert "not model_ema" in run("timm,np", dataset=folder, base=4, ways=2, options=options)["notes"][0]
    averaged = run("timm,np", dataset=folder, base=4, ways=2, options=options | {"timm.entry": "model_ema"})
    assert averaged["environment"]["encoded_images"] > 0


def test_dinov2s_training_checkpoint_has_its_blocks_in_chunks(tmp_path):
    state = random_state(0, "vit_small_patch14_dinov2", img_size=28)
    in_chunks = {key.replace("blocks.", "blocks.0.", 1): value for key, value in state.items()}
    torch.save({"teacher": under("backbone.", in_chunks | {"mask_token": HEAD})}, file := tmp_path / "teacher.pth")
    backbone = DinoV2(weights=file)
    torch.testing.assert_close(backbone.build(backbone.describe(), 28).state_dict(), state)
    file.unlink()


def test_a_repository_of_timm_gives_its_own_architecture_and_transform(folder, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--someone--tuned"
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    transform = {"input_size": [3, 24, 24], "crop_pct": 1.0, "mean": [0.1, 0.2, 0.3]}
    described = {"architecture": "test_resnet", "model_args": {"layers": [2, 1, 1, 1]}, "pretrained_cfg": transform}
    (snapshot / "config.json").write_text(json.dumps(described))
    save_file(random_state(0, layers=(2, 1, 1, 1)), snapshot / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))

    preprocessing = TimmModel(model="hf-hub:someone/tuned").describe().preprocessing
    assert (preprocessing.size, preprocessing.mean) == (24, (0.1, 0.2, 0.3))
    model = fit(folder, "timm,np", options={"timm.model": "hf-hub:someone/tuned"})
    model.export_bundle(tmp_path / "bundle")
    repository.rename(tmp_path / "gone")
    assert load(tmp_path / "bundle").predict(PHOTO) == model.predict(PHOTO)
