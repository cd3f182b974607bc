"""Networks are loaded from the field's checkpoints and from exported ones. The former are made up after its code."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from builtin.short_trainings import short_run
from fscil_builtin.trainers._saved_network import SavedNetwork
from fscil_builtin.trainers.checkpoint import Checkpoint
from fscil_plugins import FscilError, Preprocessing, Trainer, fit, load, run
from fscil_plugins.testing import check_plugin
from helpers import runs_of
from internals import engine_of

SESSIONS = {"base": 4, "ways": 2}
EXTRA = torch.zeros(1)


def field_resnet20():
    """ResNet-20 from timm's blocks, whose keys are torchvision's and so CEC's. No two of its tensors are equal."""

    def stage(inputs, outputs):
        stride = outputs // inputs
        shortcut = timm.models.resnet.downsample_conv(inputs, outputs, 1, stride) if stride > 1 else None
        block = timm.models.resnet.BasicBlock
        return nn.Sequential(block(inputs, outputs, stride, shortcut), block(outputs, outputs), block(outputs, outputs))

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = nn.Sequential()
        layers = {"conv1": nn.Conv2d(3, 16, 3, padding=1, bias=False), "bn1": nn.BatchNorm2d(16), "relu": nn.ReLU()}
        layers |= {"layer1": stage(16, 16), "layer2": stage(16, 32), "layer3": stage(32, 64)}
        for name, layer in (layers | {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten()}).items():
            network.add_module(name, layer)
        for tensor in network.state_dict().values():
            if tensor.ndim == 1:
                tensor.uniform_(0.5, 1)
    return network.eval()


NETWORK = field_resnet20()
STATE = NETWORK.state_dict()
HEAD = torch.randn(200, 64, generator=torch.Generator().manual_seed(0))


def prefixed(prefix, state=STATE):
    return {prefix + key: value for key, value in state.items()}


def cec_file(path, rows=6, state=STATE):
    tensors = prefixed("module.encoder.", state) | {"module.fc.weight": HEAD[:rows], "module.slf_attn.fc.bias": EXTRA}
    torch.save({"params": tensors}, path)
    return path


def run_with(file, folder, plugins="resnet20,checkpoint,np", options=None, **settings):
    return run(plugins, dataset=folder, options={"checkpoint.file": file} | (options or {}), **SESSIONS | settings)


ALICE_STATE = {key.replace("downsample", "shortcut"): value for key, value in STATE.items()}
FORKS = {
    "CEC": {"params": prefixed("module.encoder.") | {"module.fc.weight": HEAD[:100]}},
    "CLOSER": {"params": prefixed("module.encoder.") | {"module.classifier.weight": HEAD[:100]}},
    "SAVC": {
        "params": prefixed("encoder_k.")
        | prefixed("encoder_q.", STATE | {"fc.0.weight": EXTRA})
        | {"fc.weight": torch.stack([HEAD[:100], HEAD[100:]], 1).flatten(0, 1), "queue": EXTRA}
    },
    "BiDist": {"epoch": 1, "state": prefixed("feature.") | {"base_weight": HEAD[:100], "scale_cls": EXTRA}},
    "ALICE": {
        "arch": "resnet",
        "state_dict": prefixed("encoder.0.", ALICE_STATE) | prefixed("backbone.", ALICE_STATE) | {"angular_fc": EXTRA},
    },
    "a script of one's own": {
        "net": prefixed("_orig_mod.encoder.module.") | {"_orig_mod.fc.weight": HEAD[:100]},
        "accuracy": np.float64(0.7),
        "args": argparse.Namespace(out=Path("runs")),
    },
    "an encoder alone": dict(STATE),
}


@pytest.mark.parametrize("fork", FORKS)
def test_each_forks_file_gives_its_own_networks_features_and_its_head(fork, folder, tmp_path):
    torch.save(FORKS[fork], file := tmp_path / "saved.pth")
    model = fit(folder, "resnet20,checkpoint,np", options={"checkpoint.file": file, "checkpoint.base": 6}, device="cpu")
    (network,) = engine_of(model).networks
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(network.module(images), NETWORK(images))
    expected = {} if fork in ("ALICE", "an encoder alone") else {"head": F.normalize(HEAD[:6])}
    torch.testing.assert_close(network.exports(), expected)


def test_the_log_says_that_it_loads_and_not_that_it_trains(folder, tmp_path, cache, log):
    run_with(cec_file(tmp_path / "cec.pth"), folder)
    assert "Loading the weights of resnet20 with checkpoint\n" in log
    assert not [line for line in log if "Training" in line]


def test_it_keeps_the_contract(tmp_path):
    check_plugin("checkpoint", options={"file": cec_file(tmp_path / "saved.pth", rows=100)})


def test_the_fully_trained_nonpc_network_loads_as_the_cache_of_the_first_release_stored_it(data):
    file = data / "nonpc-cifar100.safetensors"
    saved = SavedNetwork.read(file)
    saved.load_into(network := field_resnet20())
    assert (saved.head.shape, saved.is_from_fscil) == ((60, 64), True)
    assert torch.equal(network.layer3[2].conv2.weight, load_file(file)["network.layer3.2.second.0.weight"])


def test_another_architecture_is_refused_with_the_keys_that_do_not_fit(fscil, folder, tmp_path):
    file = cec_file(tmp_path / "saved.pth", state=timm.create_model("resnet18").state_dict())
    arguments = ["--plugins", "resnet20,checkpoint,np", "--dataset", folder, "--base", 4, "--ways", 2]
    assert fscil("run", *arguments, "--set", f"checkpoint.file={file}").refused(
        "missing keys, such as layer1.2.conv1.weight",
        "unexpected keys, such as layer4.0.conv1.weight",
        "conv1.weight ([64, 3, 7, 7] in place of [16, 3, 3, 3])",
    )


@pytest.mark.parametrize(("rows", "base"), [(3, 3), (37, 37), (100, 60), (200, 100)])
def test_another_number_of_classes_is_refused(rows, base, folder, tmp_path):
    with pytest.raises(FscilError, match=f"is for {base} base classes, and this run has 4"):
        run_with(cec_file(tmp_path / "saved.pth", rows), folder)


@pytest.mark.parametrize("rows", [4, 6])
def test_a_head_may_have_a_row_for_each_base_class_or_for_every_class(rows, folder, tmp_path):
    options = {"np.base": "trained", "checkpoint.cosine": False}
    result = run_with(cec_file(tmp_path / "saved.pth", rows), folder, options=options)
    assert result["runs"][0]["diagnostics"]["np"][0]["weight_norms"] == pytest.approx(
        HEAD[:4].norm(dim=1).tolist(), abs=1e-3
    )


@pytest.mark.parametrize(
    ("head_key", "base", "classes", "trained"),
    [("module.fc.weight", 100, 200, 60), ("trainer.head", 60, 100, 100), ("base_weight", 60, 100, 100)],
)
def test_a_hundred_rows_are_read_by_the_kind_of_head(head_key, base, classes, trained, tmp_path):
    torch.save(prefixed("encoder.") | {head_key: HEAD[:100]}, file := tmp_path / "saved.pth")
    names = [str(number) for number in range(classes)]
    with pytest.raises(FscilError, match=f"is for {trained} base classes"):
        Checkpoint(file=file).check_base_session(names[:base], names, Preprocessing())


@pytest.mark.parametrize(
    ("head", "note"), [({}, "has no head"), ({"fc.weight": HEAD[:4], "fc.bias": EXTRA}, "bias is left out")]
)
def test_the_result_says_what_could_not_be_checked_or_loaded(head, note, folder, tmp_path):
    torch.save(prefixed("encoder.") | head, file := tmp_path / "saved.pth")
    assert note in run_with(file, folder)["notes"][1]


def test_vouching_cannot_make_a_head_longer(folder, tmp_path):
    with pytest.raises(FscilError, match=r"has the shape \[3, 64\], and this run has 4 base classes"):
        run_with(cec_file(tmp_path / "saved.pth", rows=3), folder, options={"checkpoint.base": 4})


def test_shuffled_classes_are_refused_since_the_network_has_seen_the_novel_ones(folder, tmp_path):
    with pytest.raises(FscilError, match="is for other base classes"):
        run_with(cec_file(tmp_path / "saved.pth"), folder, class_order="random", seeds=[0, 1, 2])


def test_transfer_takes_the_network_alone(folder, tmp_path):
    file = cec_file(tmp_path / "saved.pth", rows=100)
    transfer = {"checkpoint.transfer": True}
    assert run_with(file, folder, "resnet20,checkpoint,sgd", transfer)["summary"]["last"]["mean"] > 0
    with pytest.raises(FscilError, match="'np' needs a trained head, and 'checkpoint' gave none"):
        run_with(file, folder, options=transfer | {"np.base": "trained"})


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_files_that_are_no_plain_checkpoints_are_refused(folder, tmp_path):
    torch.save({"params": prefixed("module.encoder."), "args": RunsCode(tmp_path / "ran")}, tmp_path / "code.pth")
    torch.save({"state": {0: {"momentum_buffer": EXTRA}}, "param_groups": []}, tmp_path / "optimizer.pth")
    (tmp_path / "cut.pth").write_bytes(cec_file(tmp_path / "saved.pth").read_bytes()[:5000])
    causes = {"code": "could run code", "optimizer": "holds no network", "cut": "damaged", "absent": "no file"}
    for name, cause in causes.items():
        with pytest.raises(FscilError, match=cause):
            run_with(tmp_path / f"{name}.pth", folder)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(FscilError, match="needs a file"):
        Checkpoint()


def test_a_replaced_file_is_loaded_again_and_a_model_outlives_it(folder, tmp_path):
    file = cec_file(tmp_path / "saved.pth")
    run_with(file, folder)
    cec_file(file, state=STATE | {"conv1.weight": -STATE["conv1.weight"]})
    assert run_with(file, folder)["environment"]["encoded_images"] == 94

    model = fit(folder, "resnet20,checkpoint,np", options={"checkpoint.file": file})
    model.save(tmp_path / "model.safetensors")
    file.unlink()
    assert load(tmp_path / "model.safetensors").predict(folder / "test") == model.predict(folder / "test")


@pytest.fixture
def exported(fscil, folder, tmp_path):
    """The result of a short training, and the file of its weights."""
    options = ["--set", "ce.epochs=2", "--set", "ce.batch_size=16", "--set", "np.base=trained"]
    arguments = ["--plugins", "resnet20,ce,np", "--dataset", folder, "--base", 4, "--ways", 2, *options]
    return fscil("run", *arguments, "--export-weights", tmp_path / "ours.pth", "--json").json, tmp_path / "ours.pth"


def test_a_method_can_skip_its_first_stage_and_stand_on_the_file(folder, cache, tmp_path):
    file = tmp_path / "weights.pth"
    first_stage = short_run("cosine", "np", folder, export_weights=file)
    options = {"resnet20.size": 12, "checkpoint.file": file, "cosine.epochs": 0}
    standing = run("resnet20,checkpoint,cosine,np", dataset=folder, base=4, ways=1, options=options)
    assert runs_of(standing) == runs_of(first_stage)

    options = {"resnet20.size": 12, "checkpoint.file": file, "cec.epochs": 0, "cec.episodes": 1, "cec.queries": 1}
    result = run("resnet20,checkpoint,cec", dataset=folder, base=4, ways=1, options=options | {"cec.meta_epochs": 1})
    assert [row["stage"] for row in result["runs"][0]["training"]["cec"]] == ["pseudo-incremental"]


def test_exported_weights_give_the_run_that_trained_them(exported, folder, cache):
    trained, file = exported
    assert runs_of(run_with(file, folder, options={"np.base": "trained"})) == runs_of(trained)


def test_exported_weights_load_strictly_as_the_fields_code_loads_them(exported):
    theirs = nn.ModuleDict({"encoder": field_resnet20(), "fc": nn.Linear(64, 6, bias=False)})
    nn.ModuleDict({"module": theirs}).load_state_dict(torch.load(exported[1], weights_only=True)["params"])
    assert (F.normalize(theirs["fc"].weight).norm(dim=1).round().tolist()) == [1, 1, 1, 1, 0, 0]


def test_exported_weights_know_their_classes_and_their_preprocessing(exported, folder):
    _, file = exported
    with pytest.raises(FscilError, match="is for 4 base classes, and this run has 2"):
        run_with(file, folder, base=2)
    for _ in range(2):  # The second run is from the cache.
        assert "trained with size=32, resize=32" in run_with(file, folder, options={"resnet20.size": 16})["notes"][1]


def test_a_saved_model_exports_its_weights(fscil, folder, tmp_path):
    model = fit(folder, "resnet20,cosine,np", options={"cosine.epochs": 1})
    model.save(saved := tmp_path / "model.safetensors")
    assert fscil("export", saved, "--weights", tmp_path / "ours.pth").code == 0
    again = fit(folder, "resnet20,checkpoint,np", options={"checkpoint.file": tmp_path / "ours.pth"})
    assert again.predict(folder / "test") == model.predict(folder / "test")
    assert fscil("export", saved).refused("Say what to write")
    with pytest.raises(FscilError, match="is a whole model"):
        run_with(saved, folder)

    model.remove("digit 0")
    with pytest.raises(FscilError, match="classes that the model has lost"):
        model.export_weights(tmp_path / "ours.pth")


class AddsALayer(Trainer):
    def prepare_network(self, network):
        network.append(nn.Linear(64, 64))

    def train_base(self, training):
        raise AssertionError("The export is refused before any training.")


@pytest.mark.parametrize(
    ("plugins", "name", "seeds", "cause"),
    [
        ("resnet20,ce,np", "ours.pth", [0, 1], "Give one seed"),
        ("resnet20,ce,np", "ours.safetensors", [0], "Name the file ours.pth"),
        ("a=resnet20,ce,b=resnet20,cosine,np", "ours.pth", [0], "exactly one backbone with a trainer"),
        (["resnet20", AddsALayer, "np"], "ours.pth", [0], "changes the layers of 'resnet20'"),
    ],
)
def test_an_export_that_could_not_be_used_is_refused(plugins, name, seeds, cause, folder, tmp_path):
    with pytest.raises(FscilError, match=cause):
        run(plugins, dataset=folder, seeds=seeds, export_weights=tmp_path / name, **SESSIONS)
    assert not (tmp_path / name).exists()


@pytest.mark.usefixtures("no_figures")
def test_a_study_runs_on_a_checkpoint_in_place_of_its_training(fscil, folder, tmp_path):
    data = ["--dataset", folder, "--protocol", "cifar100", "--base", 4, "--ways", 2, "--seeds", 0]
    network = ["--preset", "checkpoint", "--set", f"checkpoint.file={cec_file(tmp_path / 'saved.pth')}"]
    assert fscil("grid", "nonpc-normalization", *data, *network, "--out", tmp_path / "out").code == 0
    configs = [json.loads(file.read_text())["config"] for file in (tmp_path / "out/cells").glob("*.json")]
    assert [config["plugins"].startswith("resnet20,checkpoint,") for config in configs] == [True] * 4
