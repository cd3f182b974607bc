"""The methods that the NoNPC paper and the base-bias paper compare with, under their authors' settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from fscil_plugins import Preset


def _preset(method: str, summary: str, *, cub200: Mapping[str, Any], miniimagenet: Mapping[str, Any]) -> Preset:
    """Make a method's preset from its options for two data sets. The method's defaults are its CIFAR-100 settings.

    Data without settings of its own starts from ImageNet weights, with the settings for CUB-200.
    """
    return Preset(
        summary=summary,
        plugins=f"resnet18,{method}",
        options=_with_alias(method, cub200),
        datasets={
            "cifar100": {"plugins": f"resnet20,{method}"},
            "miniimagenet": {**_with_alias(method, miniimagenet), "resnet18.pretrained": False},
        },
    )


def _with_alias(alias: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{alias}.{name}": value for name, value in options.items()}


def _step_schedule(epochs: int, milestones: Sequence[int]) -> dict[str, Any]:
    """Return the options of a step schedule whose milestones are given in epochs, as the papers give them."""
    fractions = tuple(milestone / epochs for milestone in milestones)
    return {"epochs": epochs, "schedule": "steps", "milestones": fractions}


CEC = _preset(
    "cec",
    "CEC: an attention over prototypes, trained on rotated pseudo-classes.",
    cub200={
        **_step_schedule(epochs=100, milestones=[30, 40, 60, 80]),
        # CEC's README has 0.1, which would undo the ImageNet start. Comparable methods use 0.001 to 0.01.
        "lr": 0.01,
        "queries": 10,
        "encoder_lr": 2e-4,
    },
    miniimagenet={
        **_step_schedule(epochs=100, milestones=[40, 70]),
        "encoder_lr": 2e-4,
    },
)

FACT = _preset(
    "fact",
    "FACT: virtual prototypes that reserve room for future classes.",
    cub200={
        **_step_schedule(epochs=400, milestones=[50, 100, 150, 200, 250, 300]),
        "lr": 0.005,
        "decay": 0.25,
        "gamma": 0.01,
        "alpha": 2,
        "virtual": 100,
    },
    miniimagenet={"epochs": 1000, "batch_size": 128, "gamma": 0.01, "start": 0.15},
)

_SAVC_ON_LARGE_IMAGES = {
    "embedding": 128,
    "key_momentum": 0.999,
    "global_area": (0.2, 1),
    "local_area": (0.05, 0.14),
    "finetune_optimiser": "sgd",
}

SAVC = _preset(
    "savc",
    "SAVC: virtual classes from fixed transforms, with supervised contrast.",
    cub200={
        **_SAVC_ON_LARGE_IMAGES,
        **_step_schedule(epochs=120, milestones=[60, 80, 100]),
        "lr": 0.002,
        "local_scale": 96 / 224,
        "finetune_lr": 5e-6,
        "projector_rate": 0,
        "stage_rate": 0,
    },
    miniimagenet={
        **_SAVC_ON_LARGE_IMAGES,
        **_step_schedule(epochs=120, milestones=[40, 70, 100]),
        "views": 12,
        "local_scale": 50 / 84,
        "finetune_lr": 0.1,
        "projector_rate": 0.05,
        "stage_rate": 0.001,
    },
)

BIDIST = _preset(
    "bidist",
    "BiDist: a frozen and a distilled branch behind a gate, with one stored image per class.",
    cub200={
        **_step_schedule(epochs=200, milestones=[50, 70, 90]),
        "lr": 0.01,
    },
    miniimagenet={},
)
