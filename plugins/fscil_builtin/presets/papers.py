"""The methods of the NoNPC paper and the base-bias paper, with their settings for each data set.

Data without settings of its own starts from ImageNet weights, with the settings for CUB-200.
"""

from collections.abc import Mapping
from typing import Any

from fscil_plugins import Preset

from ._settings import FROM_TORCHVISION

_FROM_SCRATCH = {"resnet18.pretrained": False}

NONPC = Preset(
    summary="NoNPC: cross-entropy in the base session, then normalized prototypes.",
    plugins="resnet18,ce,np",
    options={**FROM_TORCHVISION, "ce.weight_decay": 5e-5},
    datasets={
        "cifar100": {"plugins": "resnet20,ce,np"},
        "miniimagenet": _FROM_SCRATCH,
    },
)

_ALICE_PRETRAINED = {**FROM_TORCHVISION, "alice.batch_size": 512, "alice.lr": 0.001, "alice.mixes": 0}
_ALICE_FROM_SCRATCH = _FROM_SCRATCH | {"resnet18.stem": "small"}
_ALICE_DATASETS: dict[str, Mapping[str, Any]] = {
    "cifar100": _ALICE_FROM_SCRATCH,
    "cub200": {**_ALICE_PRETRAINED, "alice.reserved": 100},
    "miniimagenet": {
        **_ALICE_FROM_SCRATCH,
        "alice.batch_size": 64,
        "alice.epochs": 200,
        "alice.milestones": (0.3, 0.35),
    },
}

ALICE = Preset(
    summary="ALICE: CosFace with class and data augmentation, then balanced NCM.",
    plugins="resnet18,alice,ncm",
    options=_ALICE_PRETRAINED,
    datasets=_ALICE_DATASETS,
)

BASE_BIAS = Preset(
    summary="The base-bias pipeline: an ALICE-trained network beside DINO ViT-S/8, with LN and NCM.",
    plugins="resnet18,alice,dino-s8,ln,ncm",
    options=_ALICE_PRETRAINED,
    datasets=_ALICE_DATASETS,
)

CHECKPOINT = Preset(
    summary="NoNPC on a network that is loaded from checkpoint.file, with the field's architecture for each data set.",
    plugins="resnet18,checkpoint,np",
    options=_FROM_SCRATCH,  # The file replaces every weight, so none is downloaded.
    datasets={"cifar100": {"plugins": "resnet20,checkpoint,np"}},
)
