"""Downloading files of weights, and refusing the wrong ones."""

import os

import pytest
import timm
import torch
from safetensors.torch import save_file

from fscil_builtin.backbones._weights_files import locate
from fscil_plugins import FscilError, run
from helpers import own_process


def run_with_weights(folder, file):
    return run("resnet18,np", dataset=folder, base=4, ways=2, options={"resnet18.weights": file})


def test_an_absent_weights_file_is_refused(folder, tmp_path):
    with pytest.raises(FscilError, match="no weights"):
        run_with_weights(folder, tmp_path / "absent.pth")


def test_weights_that_leave_a_layer_random_are_refused(folder, tmp_path):
    state = timm.create_model("resnet18").state_dict()
    del state["conv1.weight"]
    save_file(state, tmp_path / "partial.safetensors")
    with pytest.raises(FscilError, match=r"1 missing keys, such as conv1\.weight"):
        run_with_weights(folder, tmp_path / "partial.safetensors")


def test_weights_that_could_run_code_are_refused(folder, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weights": MakesFolder()}, tmp_path / "code.pth")
    with pytest.raises(FscilError, match="could run code"):
        run_with_weights(folder, tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_failed_download_names_the_remedy(server, tmp_path):
    _, address = server
    environment = os.environ | {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub")}
    assert own_process("run", "--plugins", "dino,np", env=environment).refused("Could not download", "weights=PATH")


def test_a_checkpoint_at_a_url_is_downloaded_only_once(server, tmp_path, monkeypatch):
    served, address = server
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    (served / "weights.pth").write_bytes(b"content")
    assert locate(None, f"{address}/weights.pth").path.read_bytes() == b"content"

    (served / "weights.pth").unlink()
    assert locate(None, f"{address}/weights.pth").path.read_bytes() == b"content"
