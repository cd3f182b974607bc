"""The names used where the user gives none. The core knows built-in plugins nowhere else."""

DATASET = "digits"
BACKBONE = "dino"
AGGREGATOR = "softmax-sum"
RUN_PLUGINS = "ln,ncm"
FIT_PLUGINS = "whitened"
CHECK_BACKBONE = "resnet20"
CHECK_TRAINER = "ce"
