"""The systems in the base-bias paper's related work. Their base sessions are CEC's first stage."""

from fscil_plugins import Preset

from ._settings import FROM_TORCHVISION, method_preset, step_schedule, with_alias

_BASE_ON_CUB = {**step_schedule(epochs=100, milestones=[30, 40, 60, 80]), "lr": 0.01}
_BASE_ON_MINI = step_schedule(epochs=100, milestones=[40, 70])

TOPIC = method_preset(
    "topic",
    "TOPIC: fine-tuning in every session, with the images of a neural gas as anchors.",
    cub200={
        **_BASE_ON_CUB,
        "session_epochs": 120,
        "session_lr": 0.01,
        "block_lr": 0.01,
        "min_weight": 5e-5,
        "max_weight": 1e-6,
    },
    miniimagenet={**_BASE_ON_MINI, "session_epochs": 100, "max_weight": 1e-5},
)

METAFSCIL = method_preset(
    "metafscil",
    "MetaFSCIL: a network that is meta-trained to adapt to each session in a few steps.",
    cub200={**_BASE_ON_CUB, "ways": 10},
    miniimagenet=_BASE_ON_MINI,
)

# The authors join their two networks as equals. DINOv2 is far the stronger, and validation on CIFAR-100 chose this.
_WEIGHT_BESIDE_DINO = 0.2
_WEAKER_RESNET18 = {"resnet18.weight": _WEIGHT_BESIDE_DINO}

FESSSS = Preset(
    summary="FeSSSS: two linear layers on a base-trained network beside a self-supervised one, which here is DINOv2.",
    plugins="resnet18,cosine,dino,fessss",
    options=FROM_TORCHVISION | with_alias("cosine", _BASE_ON_CUB) | _WEAKER_RESNET18,
    datasets={
        "cifar100": {"plugins": "resnet20,cosine,dino,fessss", "resnet20.weight": _WEIGHT_BESIDE_DINO},
        "miniimagenet": {**with_alias("cosine", _BASE_ON_MINI), **_WEAKER_RESNET18, "resnet18.pretrained": False},
    },
)
