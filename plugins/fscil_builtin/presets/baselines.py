"""The methods that the NoNPC paper and the base-bias paper compare with, under their authors' settings."""

from ._settings import method_preset, step_schedule

CEC = method_preset(
    "cec",
    "CEC: an attention over prototypes, trained on rotated pseudo-classes.",
    cub200={
        **step_schedule(epochs=100, milestones=[30, 40, 60, 80]),
        "lr": 0.01,  # The plugin's docstring says why this isn't the authors' 0.1.
        "queries": 10,
        "encoder_lr": 2e-4,
    },
    miniimagenet={
        **step_schedule(epochs=100, milestones=[40, 70]),
        "encoder_lr": 2e-4,
    },
)

FACT = method_preset(
    "fact",
    "FACT: virtual prototypes that reserve room for future classes.",
    cub200={
        **step_schedule(epochs=400, milestones=[50, 100, 150, 200, 250, 300]),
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

SAVC = method_preset(
    "savc",
    "SAVC: virtual classes from fixed transforms, with supervised contrast.",
    cub200={
        **_SAVC_ON_LARGE_IMAGES,
        **step_schedule(epochs=120, milestones=[60, 80, 100]),
        "lr": 0.002,
        "local_scale": 96 / 224,
        "finetune_lr": 5e-6,
        "projector_rate": 0,
        "stage_rate": 0,
    },
    miniimagenet={
        **_SAVC_ON_LARGE_IMAGES,
        **step_schedule(epochs=120, milestones=[40, 70, 100]),
        "views": 12,
        "local_scale": 50 / 84,
        "finetune_lr": 0.1,
        "projector_rate": 0.05,
        "stage_rate": 0.001,
    },
)

BIDIST = method_preset(
    "bidist",
    "BiDist: a frozen and a distilled branch behind a gate, with one stored image per class.",
    cub200={
        **step_schedule(epochs=200, milestones=[50, 70, 90]),
        "lr": 0.01,
    },
    miniimagenet={"freeze_batch_norm": True},
)
