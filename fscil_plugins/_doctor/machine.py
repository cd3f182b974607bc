"""The facts about a machine that a bug report needs."""

import platform
import re
from importlib import metadata
from typing import Any

import torch

from .._engine.cards import nvidia_driver, obstacle_to_cuda
from .._engine.hardware import Hardware

PACKAGE = "fscil-plugins"

_OPTIONAL_LIBRARIES = ("triton", "transformers", "ray")


def facts_of(hardware: Hardware | None) -> dict[str, Any]:
    """`hardware` is None if the device that the user asked for can't be used."""
    driver = nvidia_driver()
    return {
        "fscil": metadata.version(PACKAGE),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "processor": f"{torch.cpu.get_capabilities().get('cpu_name')}, {torch.backends.cpu.get_cpu_capability()}",
        "computes_on": str(hardware) if hardware else None,
        "card": _card(hardware),
        "driver": driver.version if driver else None,
        "torch_built_for": f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA",
        "libraries": {name: _version_of(name) for name in [*_required_libraries(), *_OPTIONAL_LIBRARIES]},
    }


def _card(hardware: Hardware | None) -> str:
    if hardware and hardware.name == "cuda":
        major, minor = torch.cuda.get_device_capability()
        gibibytes = torch.cuda.get_device_properties(hardware.device).total_memory / 2**30
        return f"compute capability {major}.{minor}, {gibibytes:.0f} GiB"
    obstacle = obstacle_to_cuda()
    return f"Not used. {obstacle.cause if obstacle else 'The given --device or --precision rules it out.'}"


def _required_libraries() -> list[str]:
    return [re.split(r"[<>=]", line)[0] for line in metadata.requires(PACKAGE) or () if "extra ==" not in line]


def _version_of(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
