import functools
import http.server
import os
import shutil
import sys
import threading
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from hypothesis import settings
from loguru import logger

from fscil_plugins._cli import main
from fscil_plugins._engine import hardware
from fscil_plugins._results.figures import saving
from helpers import Ran, write_digits, write_features
from lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# This hides a CPU's native bf16, here and in the processes that tests start, so that `auto` is fp32 on every CPU.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.getbasetemp()
        if "PYTEST_XDIST_WORKER" in os.environ:
            folder = folder.parent  # All the parallel workers share it.
        patch.setenv("FSCIL_CACHE", str(folder / "cache"))
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        patch.delenv("FSCIL_DEBUG", raising=False)
        yield


@pytest.fixture(autouse=True)
def offline_unless_marked(request, tmp_path_factory, monkeypatch):
    """A test that lacks the marker `network` finds no pretrained weights, so that the marker can't be forgotten."""
    if not request.node.get_closest_marker("network"):
        empty = str(tmp_path_factory.getbasetemp() / "no weights")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", empty)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", empty)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("FSCIL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def native_bf16(monkeypatch):
    """`auto` takes the CPU for one with native bf16."""
    monkeypatch.setattr(hardware, "cpu_has_native_bf16", lambda: True)


@pytest.fixture
def unseen_card(tmp_path, monkeypatch):
    """A driver that reports a card, which torch doesn't find."""
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho '470.82, Tesla T4'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def lab(tmp_path, cache):
    """A folder of plugin files to edit, with an empty cache."""
    return Lab(tmp_path / "lab")


@pytest.fixture(scope="session")
def data():
    """The folder of real photos and features."""
    if not os.environ.get("FSCIL_TEST_DATA"):
        pytest.skip("FSCIL_TEST_DATA is not set")
    return Path(os.environ["FSCIL_TEST_DATA"])


@pytest.fixture
def fscil(capsys, monkeypatch):
    """Run the command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["fscil", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def no_figures(monkeypatch):
    """Reports get tables alone, which saves seconds."""
    monkeypatch.setattr(saving, "_MOST_SECTIONS_DRAWN", 0)


@pytest.fixture
def log():
    """The lines that are logged during the test."""
    lines = []
    sink = logger.add(lines.append, format="{message}")
    yield lines
    logger.remove(sink)


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    return write_features(tmp_path_factory.mktemp("features") / "digits.safetensors")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Six digits, with 12 training and 6 test images each."""
    root = tmp_path_factory.mktemp("digits")
    names = {f"digit {digit}": digit for digit in range(6)}
    write_digits(root / "train", names, 0, 12)
    write_digits(root / "test", names, 12, 18)
    return root


@pytest.fixture
def server(tmp_path):
    """A folder, and the loopback address that serves it."""
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        running.handle_error = lambda *_: None  # torchvision's first request hangs up, which prints a traceback.
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield served, f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.fixture
def page():
    """A page of a real Chromium, whose camera shows a test picture."""
    from playwright.sync_api import sync_playwright

    program = os.environ.get("FSCIL_TEST_BROWSER") or shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed, and FSCIL_TEST_BROWSER is not set")
    flags = ["--disable-quic", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser.new_page()
