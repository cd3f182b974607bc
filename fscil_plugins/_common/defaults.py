"""The plugins that are used where the user names none. The core names built-in plugins nowhere else."""

DATASET = "digits"
BACKBONE = "dino"
AGGREGATOR = "softmax-sum"
RUN_PLUGINS = "ln,ncm"
FIT_PLUGINS = "looks"

# `fscil plugins check` and `fscil doctor` run these beside a plugin that needs a backbone or a trainer.
CHECK_BACKBONE = "resnet20"
CHECK_TRAINER = "ce"

# `fscil doctor` loads the weights that it has exported with this trainer.
LOADING_TRAINER = "checkpoint"
