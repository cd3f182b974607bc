"""Weights are kept only if they are whole, and a model gets the revision that it was fitted with."""

import functools
import hashlib
import http.server
import io
import shutil
import threading
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
import transformers
from safetensors.torch import save

from fscil_builtin.backbones import _weights_files
from fscil_builtin.backbones._weights_files import locate
from fscil_builtin.backbones.hugging_face import HuggingFace
from fscil_plugins import FscilError, Pin, fit, load

REPOSITORY = "maker/net"
OLD, NEW, MIRRORS_OWN = "a" * 40, "b" * 40, "c" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `files`, which has for each revision its commit and its content. `fault` says what goes wrong.

    The content is that of every file, or else a folder of files.
    """

    def do_HEAD(self):
        self.server.requests += 1
        revision = self.path.split("/")[-2]
        if self.server.fault == "gated" or revision not in self.server.files:
            self.send_response(401 if self.server.fault == "gated" else 404)
            self.send_header("X-Error-Code", "GatedRepo" if self.server.fault == "gated" else "RevisionNotFound")
            self.end_headers()
            return b""
        commit, content = self.server.files[revision]
        if isinstance(content, Path):
            file = content / self.path.split("/")[-1]
            if not file.exists():
                self.send_response(404)
                if self.server.fault != "a bare 404":
                    self.send_header("X-Error-Code", "EntryNotFound")
                    self.send_header("X-Repo-Commit", commit)
                self.end_headers()
                return b""
            content = file.read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", sha256(content))
        if self.server.fault != "cut off, of no stated size":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        if self.server.fault == "zeros":
            content = bytes(len(content))
        if self.server.fault.startswith("cut off"):
            content = content[: len(content) // 2]
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.fault, server.requests = {}, "", 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        download = functools.partial(huggingface_hub.hf_hub_download, endpoint=server.url)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        monkeypatch.setitem(_weights_files.PINS, REPOSITORY, Pin(OLD, sha256(b"old")))
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", ["cut off", "cut off, of no stated size"])
def test_a_cut_off_download_from_a_url_is_not_kept(hub, fault):
    torch.save({"weight": torch.ones(1000)}, buffer := io.BytesIO())
    hub.files, hub.fault = {"files": (OLD, buffer.getvalue())}, fault
    with pytest.raises(FscilError, match="Could not download"):
        locate(None, f"{hub.url}/files/weights.pth")
    hub.fault = ""
    assert locate(None, f"{hub.url}/files/weights.pth").path.read_bytes() == buffer.getvalue()


def test_a_download_of_the_right_size_and_the_wrong_content_is_not_kept(hub):
    hub.files, hub.fault = {"main": (OLD, b"old"), OLD: (OLD, b"old")}, "zeros"
    with pytest.raises(FscilError, match="doesn't match its SHA-256"):
        locate(None, REPOSITORY)
    hub.fault = ""
    assert locate(None, REPOSITORY).path.read_bytes() == b"old"


def test_the_pinned_revision_is_taken_although_main_has_moved_on(hub):
    hub.files = {"main": (NEW, b"new"), OLD: (OLD, b"old")}
    found = locate(None, REPOSITORY)
    assert (found.revision, found.path.read_bytes()) == (OLD, b"old")


@pytest.mark.parametrize("saved", [Pin(NEW, sha256(b"new")), Pin("", sha256(b"new"))], ids=["format 2", "format 1"])
def test_a_saved_model_overrides_the_pin(hub, saved):
    hub.files = {"main": (NEW, b"new"), NEW: (NEW, b"new"), OLD: (OLD, b"old")}
    assert locate(None, REPOSITORY, saved).path.read_bytes() == b"new"


def test_a_mirror_that_has_only_main_is_asked_once(hub, log):
    hub.files = {"main": (MIRRORS_OWN, b"old")}
    assert locate(None, REPOSITORY).path.read_bytes() == b"old"
    hub.requests = 0
    assert locate(None, REPOSITORY).path.read_bytes() == b"old"
    assert hub.requests == 0
    assert not [line for line in log if "other ones" in line]


def test_other_weights_on_a_mirror_are_refused(hub, tmp_path):
    hub.files = {"main": (NEW, b"new")}
    for _ in ("downloaded", "cached"):
        with pytest.raises(FscilError, match="out of reach, and the main branch has others"):
            locate(None, REPOSITORY)
    shutil.rmtree(tmp_path / "hub")
    hub.files = {"main": (NEW, tiny_vit(tmp_path / "new"))}
    with pytest.raises(FscilError, match="pinned weights of maker/net are out of reach"):
        HuggingFace(model=REPOSITORY).describe()


def test_a_gated_repository_says_to_log_in(hub):
    hub.fault = "gated"
    with pytest.raises(FscilError, match="log in"):
        locate(None, REPOSITORY)


def test_a_model_of_an_unpinned_repository_loads_on_a_new_machine_after_a_new_upload(hub, folder, tmp_path):
    old, new = (save(timm.create_model("test_resnet").state_dict()) for _ in range(2))
    hub.files = {"main": (OLD, old)}
    model = fit(folder, "timm,np", options={"timm.model": "test_resnet.r160_in1k", "timm.size": 32})
    model.save(tmp_path / "model")

    shutil.rmtree(tmp_path / "hub")
    hub.files = {"main": (NEW, new), OLD: (OLD, old)}
    assert load(tmp_path / "model").predict(folder / "test") == model.predict(folder / "test")


def tiny_vit(folder):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(folder)
    return folder


def test_hf_takes_a_saved_models_revision_and_then_asks_the_hub_no_more(hub, folder, tmp_path):
    old = tiny_vit(tmp_path / "old")
    hub.files = {"main": (OLD, old)}  # A mirror, which knows no revision.
    model = fit(folder, "hf,np", options={"hf.model": "maker/vit"})
    model.save(saved := tmp_path / "model.safetensors")

    shutil.rmtree(tmp_path / "hub")
    hub.files = {"main": (NEW, tiny_vit(tmp_path / "new")), OLD: (OLD, old)}
    assert load(saved).predict(folder / "test") == model.predict(folder / "test")
    hub.requests = 0
    load(saved)
    assert hub.requests == 0


def test_hf_names_a_gated_or_missing_model_and_downloads_no_weights_of_a_text_model(hub, tmp_path):
    with pytest.raises(FscilError, match="Could not download the weights maker/vit"):
        HuggingFace(model="maker/vit").describe()
    hub.fault = "gated"
    with pytest.raises(FscilError, match=r"It is gated.*hf auth login"):
        HuggingFace(model="maker/vit").describe()

    transformers.BertConfig().save_pretrained(text_model := tiny_vit(tmp_path / "text"))
    hub.files, hub.fault = {"main": (OLD, text_model)}, ""
    with pytest.raises(FscilError, match="no image encoder"):
        HuggingFace(model="maker/vit").describe()
    assert not list((tmp_path / "hub").rglob("model.safetensors"))


@pytest.mark.parametrize("kind", ["shards", "bin"])
def test_hf_takes_any_cached_weights_without_a_connection(hub, tmp_path, monkeypatch, kind):
    snapshot = tiny_vit(tmp_path / "hub/models--maker--vit/snapshots" / OLD)
    (snapshot.parent.parent / "refs").mkdir()
    (snapshot.parent.parent / "refs/main").write_text(OLD)
    model = transformers.AutoModel.from_pretrained(snapshot)
    transformers.ViTImageProcessor(size=model.config.image_size).save_pretrained(snapshot)
    (snapshot / "model.safetensors").unlink()
    if kind == "shards":
        model.save_pretrained(snapshot, max_shard_size=2000)
    else:
        torch.save(model.state_dict(), snapshot / "pytorch_model.bin")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert HuggingFace(model="maker/vit").describe().file.parent == snapshot


def test_hf_takes_a_mirrors_bare_404_to_mean_that_a_model_has_no_such_file(hub, tmp_path):
    hub.files, hub.fault = {"main": (OLD, tiny_vit(tmp_path / "without a processor"))}, "a bare 404"
    assert HuggingFace(model="maker/vit").describe().revision == OLD
