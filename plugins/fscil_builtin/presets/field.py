"""More of the field's usual baselines, under their authors' settings."""

from fscil_plugins import Preset

from ._settings import FROM_TORCHVISION, method_preset, step_schedule, with_alias

_TEEN_TRAINING = {"schedule": "cosine", "auto_augment": True}

TEEN = Preset(
    summary="TEEN: long cosine training, then novel prototypes that are calibrated by the base ones.",
    plugins="resnet18,cosine,teen",
    options={
        **FROM_TORCHVISION,
        **with_alias("cosine", step_schedule(epochs=400, milestones=[50, 100, 150, 200, 250, 300])),
        **with_alias("cosine", {"lr": 0.004, "decay": 0.25, "scale": 32}),
        "teen.alpha": 0.5,
    },
    datasets={
        "cifar100": {
            "plugins": "resnet20,cosine,teen",
            **with_alias("cosine", {**_TEEN_TRAINING, "epochs": 600, "batch_size": 256}),
        },
        "miniimagenet": {
            **with_alias("cosine", {**_TEEN_TRAINING, "epochs": 1000, "scale": 32}),
            "teen.alpha": 0.5,
            "resnet18.pretrained": False,
        },
    },
)

# The authors count steps. The milestones are the nearest epochs.
F2M = method_preset(
    "f2m",
    "F2M: a flat minimum, within which later sessions tune the last convolutions.",
    cub200={
        **step_schedule(epochs=250, milestones=[150, 225]),
        "decay": 0.1,
        "lr": 0.001,
        "head_lr": 0.01,
        "per_class": 8,
        "noisy_layers": 8,
        "noise": 0.0002,
        "session_steps": 0,
    },
    miniimagenet={
        **step_schedule(epochs=200, milestones=[128, 178]),
        "decay": 0.1,
        "noisy_layers": 8,
        "noise": 0.016,
        "session_lr": 0.2,
    },
)

_ON_RESNET12 = {"plugins": "resnet12,cfscil"}

CFSCIL = Preset(
    summary="C-FSCIL in its third mode. Its authors give no settings for CUB-200, so all data gets the same.",
    plugins="resnet18,cfscil",
    options=FROM_TORCHVISION,
    datasets={"cifar100": _ON_RESNET12, "miniimagenet": _ON_RESNET12},
)

_NC_ON_LARGE_IMAGES = {"least_area": 0.08, "mix": False, "session_mix": 0, "balance": False, "repeat_novel": True}
_NC_ON_CUB = {
    **_NC_ON_LARGE_IMAGES,
    "epochs": 80,
    "lr": 0.025,
    "frozen_stages": 1,
    "session_lr": 0.05,
    "session_steps": tuple(range(105, 151, 5)),
}

NC_FSCIL = Preset(
    summary="NC-FSCIL: fixed targets for all classes, and a neck that later sessions train.",
    plugins="resnet18,nc-fscil",
    options=FROM_TORCHVISION | with_alias("nc-fscil", _NC_ON_CUB),
    datasets={
        "cifar100": {"plugins": "resnet12,nc-fscil"},
        "miniimagenet": {
            "plugins": "resnet12,nc-fscil",
            **with_alias(
                "nc-fscil",
                {
                    **_NC_ON_LARGE_IMAGES,
                    **step_schedule(epochs=500, milestones=[200, 300, 350, 400, 450]),
                    "decay": 0.25,
                    "warmup_steps": 3000,
                    "session_lr": 0.025,
                    "session_steps": tuple(range(100, 171, 10)),
                },
            ),
        },
    },
)

_ASP_ON_CUB = {"asp.batch_size": 24, "asp.weight_decay": 5e-3}

ASP = Preset(
    summary="ASP: prompts on a frozen ViT-B/16, partly made from each image.",
    plugins="vit-b16,asp",
    options=_ASP_ON_CUB,
    datasets={"cifar100": {}, "imagenet-r": {**_ASP_ON_CUB, "asp.prompts": 10}},
)
