"""The doctor on this machine. `tests/gpu/` has it on an imitated card, with planted faults."""

import json
import os
import subprocess

import pytest
import torch

import fscil_registry as registry
from fscil_plugins import FscilError
from fscil_plugins._doctor.comparing import SameDraws, require_close
from helpers import OFFLINE, PIP, build_wheel, own_process

# Every Python process of the test starts with this. It leaves a file for each thing that mustn't happen.
WITHOUT_NETWORK_OR_EXTRAS = """
import atexit, pathlib, sys

HERE = pathlib.Path(__file__).parent
for extra in "fastapi hypothesis IPython pandas pillow_heif pytest ray tensorboard transformers uvicorn yacs".split():
    sys.modules[extra] = None

def refuse_network(event, arguments):
    # A DataLoader's workers hand over their tensors through a socket that is a file.
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        (HERE / "used the network.fault").touch()
        raise OSError("There is no network.")

def check_origin():
    for name in ("fscil_plugins", "fscil_builtin", "fscil_registry"):
        if name in sys.modules and HERE not in pathlib.Path(sys.modules[name].__file__).parents:
            (HERE / f"{name} is not the wheel's.fault").touch()

sys.addaudithook(refuse_network)
atexit.register(check_origin)
"""


@pytest.mark.slow
def test_it_passes_from_a_wheel_with_no_network_no_extra_and_an_empty_cache(tmp_path, cache):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, build_wheel(tmp_path)], check=True)
    (site / "sitecustomize.py").write_text(WITHOUT_NETWORK_OR_EXTRAS)
    variables = os.environ | {"PYTHONPATH": str(site)}
    ran = own_process("doctor", "--device", "cpu", "--json", command=[site / "bin/fscil"], env=variables, cwd=tmp_path)
    assert ran.code == 0, ran
    assert not list(site.glob("*.fault"))
    assert not cache.exists()

    report = ran.json
    assert (report["device"], report["machine"]["libraries"]["torch"]) == ("cpu", torch.__version__.partition("+")[0])
    plugins = {one.name for one in registry.entries(["classifier", "trainer"]) if one.package == "fscil-plugins"}
    assert plugins - {check["name"] for check in report["checks"] if check["ok"]} == {"checkpoint"}
    for work in ("encoding", "training"):
        rates = report["speed"][work]
        assert rates["ratio"] == rates["fscil"] / rates["plain"] > 0
    assert str(tmp_path) not in ran.out


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="torch sees a card here")
def test_a_card_that_torch_cannot_see_fails_its_check_and_the_others_run_on_the_cpu(unseen_card):
    ran = own_process("doctor", "np")
    assert ran.code == 1
    for words in ("FAILED device", "Tesla T4", "driver                470.82", "ok     np", "Failed: device"):
        assert words in ran.out

    report = json.loads(own_process("doctor", "--device", "cuda", "--json").out)
    assert [(check["name"], check["ok"]) for check in report["checks"]] == [("device", False)]
    assert report["machine"]["driver"] == "470.82"


def test_a_mistyped_check_or_device_is_refused(fscil):
    assert fscil("doctor", "resumming").refused("no check 'resumming'", "resuming")
    assert fscil("doctor", "--device", "gpu").refused("device")


@pytest.mark.parametrize("found", [[1.0, 2.1], [1.0, torch.nan]])
def test_a_difference_or_a_nan_is_a_fault(found):
    assert require_close("outputs", torch.tensor([1.0, 2.001]), torch.tensor([1.0, 2]), 0.01) == "outputs within 4e-04"
    with pytest.raises(FscilError, match="outputs differ"):
        require_close("outputs", torch.tensor(found), torch.tensor([1.0, 2]), 0.01)


def test_the_same_draws_come_from_any_generator_and_into_any_layout():
    def draws(seed, layout):
        generator = torch.Generator().manual_seed(seed)
        with SameDraws():
            filled = torch.empty(2, 3, 4, 4, memory_format=layout).uniform_(generator=generator)
            return filled, torch.randperm(9, generator=generator), torch.randperm(9, generator=generator)

    first, second = draws(0, torch.contiguous_format), draws(1, torch.channels_last)
    assert all(map(torch.equal, first, second))
    assert not torch.equal(first[1], first[2])
