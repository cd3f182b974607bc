"""Commands import no more than they need."""

import subprocess
import sys

import pytest


def loaded_after(program, *arguments):
    """The modules that a program imports."""
    report = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", f"{report}; {program}", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


MAIN = "from fscil_plugins._cli import main; main()"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["cache"]])
def test_help_imports_no_torch_and_no_plugin(arguments):
    assert not loaded_after(MAIN, *arguments) & {"torch", "fscil_builtin", "numpy"}


def test_importing_the_package_imports_no_torch_and_leaves_the_logger_alone():
    assert not loaded_after("import fscil_plugins") & {"torch", "loguru"}
    everything = (
        "from fscil_plugins import *; import fscil_plugins.testing; from loguru import logger; logger.remove(0)"
    )
    assert "torch" in loaded_after(everything)


@pytest.mark.network
def test_a_run_from_the_cache_imports_neither_timm_nor_torchvision(fscil, folder):
    arguments = ["run", "--plugins", "dino,np", "--dataset", folder, "--base", 4, "--ways", 2, "--set", "dino.size=28"]
    assert fscil(*arguments).code == 0
    assert not loaded_after(MAIN, *arguments) & {"timm", "torchvision", "onnxruntime", "matplotlib"}
