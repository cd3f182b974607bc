import json
import os
import re

import pytest
import timm
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import fscil_registry as registry
from fscil_builtin.backbones import _checkpoint, catalogue
from fscil_plugins import FscilError, fit, run
from fscil_plugins._data.memory import unlabelled
from fscil_plugins._job import Preparer
from fscil_plugins._settings import Settings
from fscil_plugins.testing import check_plugin
from helpers import own_process


def test_dino_matches_the_probe_from_transformers(data):
    with safe_open(data / "features/flowers-mini-probe.safetensors", "pt") as probe:
        expected, files = probe.get_tensor("dinov2"), json.loads(probe.metadata()["files"])
    files = [data / "flowers-mini" / file for file in files]
    engine = fit({"a": files[:4], "b": files[4:]}, "dino,np", device="cpu")._state.engine
    assert torch.cosine_similarity(engine.encode(list(unlabelled(files))).parts[0], expected).min() > 0.998


def test_the_main_pipeline_names_real_flowers_and_says_which_weights(fscil, data):
    arguments = ["--plugins", "dino,ln,ncm", "--dataset", data / "flowers-mini", "--base", 12, "--ways", 2]
    result = fscil("run", *arguments, "--json").json
    assert result["summary"]["session_avg"]["mean"] >= 97
    assert result["config"]["backbones"]["dino"]["weights"] == "facebook/dinov2-small"
    assert result["config"]["backbones"]["dino"]["preprocessing"]["resize"] == 256


@pytest.mark.parametrize("name", [name for name, row in catalogue.ROWS.items() if row.location.startswith("timm/")])
def test_rows_repeat_timms_own_configuration(name):
    row = catalogue.ROWS[name]
    own, how = timm.get_pretrained_cfg(row.location.removeprefix("timm/")), row.preprocessing
    assert (how.size, how.resize) == (own.input_size[1], int(own.input_size[1] / own.crop_pct))
    assert (how.interpolation, how.mean, how.std) == (own.interpolation, own.mean, own.std)


def test_resnet18_is_timms():
    backbone, images = catalogue.ResNet18(), torch.randn(2, 3, 64, 64)
    expected = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()(images)
    torch.testing.assert_close(backbone.build(backbone.describe(), 64).eval()(images), expected)


def prefix(text, state):
    return {text + key: value for key, value in state.items()}


def microsoft_swin(state):
    moved = {re.sub(r"layers\.(\d)\.down", lambda m: f"layers.{int(m[1]) - 1}.down", k): v for k, v in state.items()}
    return moved | {"layers.0.blocks.1.attn_mask": EXTRA, "layers.0.blocks.0.attn.relative_position_index": EXTRA}


def moby(state):
    return {"model": prefix("encoder.", state) | {"encoder_k.norm.bias": EXTRA, "queue1": EXTRA}, "epoch": 299}


def swav(state):
    return prefix("module.", state | {"projection_head.0.weight": EXTRA, "prototypes.weight": EXTRA})


EXTRA = torch.zeros(1)
MAKERS = {
    "resnet50-tv": lambda state: state | {"fc.weight": EXTRA},
    "deit-s": lambda state: state | {"head.weight": EXTRA},
    "swin-t": lambda state: state | {"head.fc.weight": EXTRA},
    "swav": swav,
    "deepcluster-v2": lambda state: {"state_dict": swav(state)},
    "sela-v2": swav,
    "moco-v2": lambda state: {
        "state_dict": prefix("module.encoder_q.", state | {"fc.0.weight": EXTRA}) | {"module.queue": EXTRA}
    },
    "dino-r50": dict,
    "dino-s16": dict,
    "dino-s8": lambda state: {"teacher": prefix("module.backbone.", state) | {"module.head.mlp.0.bias": EXTRA}},
    "moby-deit-s": moby,
    "moby-swin-t": lambda state: moby(microsoft_swin(state)),
}


@pytest.mark.parametrize("name", MAKERS)
def test_each_makers_layout_loads_every_weight(name, tmp_path):
    state = timm.create_model(catalogue.ROWS[name].architecture[0], num_classes=0).state_dict()
    torch.save(MAKERS[name](state), file := tmp_path / "checkpoint.pth")
    backbone = registry.find(name, ["backbone"]).load()(weights=file)
    torch.testing.assert_close(backbone.build(backbone.describe(), 224).state_dict(), state, rtol=0, atol=0)
    if name in ("swav", "moby-swin-t", "dino-s16"):  # One of each architecture.
        check_plugin(backbone, "shapes")
    file.unlink()


def test_weights_that_do_not_fit_or_could_run_code_are_refused(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    state = timm.create_model("resnet18").state_dict()
    del state["conv1.weight"]
    save_file(state, tmp_path / "partial.safetensors")
    torch.save({"weights": Trap()}, tmp_path / "trap.pth")
    faults = {
        "partial.safetensors": "1 missing keys, such as conv1.weight",
        "trap.pth": "could run code",
        "x": "no weights",
    }
    for file, message in faults.items():
        with pytest.raises(FscilError, match=message):
            run("resnet18,np", dataset=folder, base=4, ways=2, options={"resnet18.weights": tmp_path / file})
    assert not (tmp_path / "ran").exists()


def test_a_failed_download_names_the_remedy(server, tmp_path):
    environment = os.environ | {"HF_ENDPOINT": server[1], "HF_HUB_CACHE": str(tmp_path / "hub")}
    assert own_process("run", "--plugins", "dino,np", env=environment).refused("Could not download", "weights=FILE")


def test_a_checkpoint_at_a_url_is_downloaded_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    (server[0] / "weights.pth").write_bytes(b"content")
    assert _checkpoint.fetch(f"{server[1]}/weights.pth").read_bytes() == b"content"
    (server[0] / "weights.pth").unlink()
    assert _checkpoint.fetch(f"{server[1]}/weights.pth").read_bytes() == b"content"


def test_preprocessing_comes_from_options_then_the_benchmark_then_the_weights(folder):
    def used(options=None, **settings):
        settings = Settings(plugins="resnet18,dino,np", dataset=folder, base=4, ways=2, set=options or {}, **settings)
        job = Preparer().prepare(settings)
        return [(setup.preprocessing.size, setup.preprocessing.resize) for setup in job.setups], job.notes()

    assert used() == ([(224, 235), (224, 256)], [])
    assert used(protocol="cub200")[0] == [(224, 256), (224, 256)]
    assert used({"resnet18.size": 112}, protocol="cub200")[0] == [(112, 128), (224, 256)]
    sizes, notes = used(protocol="miniimagenet")
    assert sizes == [(84, 92), (224, 256)]
    assert "'resnet18' was pretrained on ImageNet" in notes[0]
