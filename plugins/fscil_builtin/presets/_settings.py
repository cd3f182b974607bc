"""Helpers for writing down the settings that a paper gives for each data set."""

from collections.abc import Mapping, Sequence
from typing import Any

from fscil_plugins import Preset

# On CUB-200 the authors start from these weights, and their learning rates are for them.
FROM_TORCHVISION = {"resnet18.origin": "torchvision"}


def method_preset(method: str, summary: str, *, cub200: Mapping[str, Any], miniimagenet: Mapping[str, Any]) -> Preset:
    """Make a method's preset from its options for two data sets. The method's defaults are its CIFAR-100 settings.

    Data without settings of its own starts from ImageNet weights, with the settings for CUB-200.
    """
    return Preset(
        summary=summary,
        plugins=f"resnet18,{method}",
        options=FROM_TORCHVISION | with_alias(method, cub200),
        datasets={
            "cifar100": {"plugins": f"resnet20,{method}"},
            "miniimagenet": {**with_alias(method, miniimagenet), "resnet18.pretrained": False},
        },
    )


def with_alias(alias: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{alias}.{name}": value for name, value in options.items()}


def step_schedule(epochs: int, milestones: Sequence[int]) -> dict[str, Any]:
    """Return the options of a step schedule whose milestones are given in epochs, as the papers give them."""
    fractions = tuple(milestone / epochs for milestone in milestones)
    return {"epochs": epochs, "schedule": "steps", "milestones": fractions}
