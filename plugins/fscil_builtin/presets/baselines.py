"""The methods that the two papers compare with, with their authors' settings for each data set."""

from collections.abc import Mapping
from typing import Any

from fscil_plugins import Preset


def _preset(name: str, summary: str, **settings: Mapping[str, Any]) -> Preset:
    """The trainer's defaults are its CIFAR-100 settings. Other data starts from ImageNet, with those for CUB-200."""
    cub, mini = ({f"{name}.{key}": value for key, value in settings[data].items()} for data in ("cub", "mini"))
    return Preset(
        summary=summary,
        plugins=f"resnet18,{name}",
        options=cub,
        datasets={"cifar100": {"plugins": f"resnet20,{name}"}, "miniimagenet": mini | {"resnet18.pretrained": False}},
    )


def _epochs(total: int, *milestones: int) -> dict[str, Any]:
    return {"epochs": total, "schedule": "steps", "milestones": tuple(epoch / total for epoch in milestones)}


CEC = _preset(
    "cec",
    "CEC: an attention over prototypes, trained on rotated pseudo-classes.",
    # CEC's README has lr 0.1 for CUB-200, which would undo the ImageNet start. Its peers use 0.001 to 0.01.
    cub=_epochs(100, 30, 40, 60, 80) | {"lr": 0.01, "queries": 10, "encoder_lr": 2e-4},
    mini=_epochs(100, 40, 70) | {"encoder_lr": 2e-4},
)

FACT = _preset(
    "fact",
    "FACT: virtual prototypes that reserve room for future classes.",
    cub=_epochs(400, *range(50, 301, 50)) | {"lr": 0.005, "decay": 0.25, "gamma": 0.01, "alpha": 2, "virtual": 100},
    mini={"epochs": 1000, "batch_size": 128, "gamma": 0.01, "start": 0.15},
)

_SAVC_LARGE = {
    "embedding": 128,
    "key_momentum": 0.999,
    "global_area": (0.2, 1),
    "local_area": (0.05, 0.14),
    "finetune_optimiser": "sgd",
}

SAVC = _preset(
    "savc",
    "SAVC: virtual classes from fixed transforms, with supervised contrast.",
    cub=_SAVC_LARGE
    | _epochs(120, 60, 80, 100)
    | {"lr": 0.002, "local_scale": 96 / 224, "finetune_lr": 5e-6, "projector_rate": 0, "stage_rate": 0},
    mini=_SAVC_LARGE
    | _epochs(120, 40, 70, 100)
    | {"views": 12, "local_scale": 50 / 84, "finetune_lr": 0.1, "projector_rate": 0.05, "stage_rate": 0.001},
)

BIDIST = _preset(
    "bidist",
    "BiDist: a frozen and a distilled branch behind a gate, with one stored image a class.",
    cub=_epochs(200, 50, 70, 90) | {"lr": 0.01},
    mini={},
)
