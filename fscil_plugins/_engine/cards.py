"""Finds out whether torch can compute on an NVIDIA card, and if it can't, why."""

import functools
import os
import subprocess

import attrs
import torch

_SECONDS_FOR_THE_DRIVER = 20


@attrs.frozen
class Driver:
    """What NVIDIA's driver says, whatever torch makes of it: its version, and the name of its first card."""

    version: str
    card: str


@attrs.frozen
class Obstacle:
    """Why torch can't compute on a card.

    Attributes:
        cause: whole sentences, with the remedy if there is one.
        wastes_a_card: whether the machine has a card that the user hasn't hidden.
    """

    cause: str
    wastes_a_card: bool


@functools.cache
def nvidia_driver() -> Driver | None:
    command = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    try:
        answer = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=_SECONDS_FOR_THE_DRIVER)
    except (OSError, subprocess.SubprocessError):
        return None
    version, _, card = answer.partition("\n")[0].partition(", ")
    return Driver(version, card) if card else None


@functools.cache
def obstacle_to_cuda() -> Obstacle | None:
    if not torch.cuda.is_available():
        return _why_torch_finds_none()
    # torch finds any card, but each build of it has kernels for only some generations.
    if failure := failure_of_a_kernel():
        remedy = "If the card is an older one, install a build of torch for an older CUDA."
        return Obstacle(f"torch can't run on this GPU ({failure}). {remedy}", wastes_a_card=True)
    return None


def failure_of_a_kernel() -> str | None:
    """Run one small kernel on the card, and return the first line of its error if it has one."""
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def _why_torch_finds_none() -> Obstacle:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return Obstacle("CUDA_VISIBLE_DEVICES hides all cards.", wastes_a_card=False)
    driver = nvidia_driver()
    if driver is None:
        return Obstacle("torch finds no CUDA device, and nor does nvidia-smi.", wastes_a_card=False)
    if torch.version.cuda is None:
        cause = f"torch {torch.__version__} was built without CUDA. Install a build that has it."
    else:
        cause = (
            f"torch, which is built for CUDA {torch.version.cuda}, doesn't find it. If the driver {driver.version} is "
            "too old for that, update it, or install a build of torch for an older CUDA."
        )
        if visible:
            cause += f" CUDA_VISIBLE_DEVICES is {visible}."
    return Obstacle(f"This machine has the GPU {driver.card}, but {cause}", wastes_a_card=True)
