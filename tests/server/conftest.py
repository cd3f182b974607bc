import subprocess

import httpx
import pytest

from fscil_plugins import fit
from helpers import FSCIL


class Server:
    """`fscil serve` in a process of its own, on a port of the loopback address."""

    def __init__(self, model, *flags, port=0):
        command = [*FSCIL, "serve", str(model), "--port", str(port), *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[2]
        self.client = httpx.Client(base_url=self.address, timeout=60, trust_env=False)
        self.port = self.client.base_url.port

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def start_server():
    servers = []

    def start(*arguments, **keywords):
        servers.append(Server(*arguments, **keywords))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.kill()


@pytest.fixture
def model_file(folder, tmp_path):
    fit(folder, "resnet18,looks", options={"resnet18.size": 32}).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"
