"""Each maker's checkpoint layout. The checkpoints are made up here, after the makers' own loading code."""

import argparse
import functools
import re

import pytest
import timm
import torch
from yacs.config import CfgNode

import fscil_registry as registry
from fscil_plugins.testing import check_plugin

# This stands for any tensor that is not part of the backbone.
EXTRA = torch.zeros(1)


def with_prefix(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def swav_checkpoint(state):
    return with_prefix("module.", state | {"projection_head.0.weight": EXTRA, "prototypes.weight": EXTRA})


def moco_checkpoint(state):
    encoder = with_prefix("module.encoder_q.", state | {"fc.0.weight": EXTRA})
    return {"state_dict": encoder | {"module.queue": EXTRA}}


def dino_training_checkpoint(state):
    teacher = with_prefix("module.backbone.", state) | {"module.head.mlp.0.bias": EXTRA}
    return {"teacher": teacher, "args": argparse.Namespace(arch="vit_small")}


def moby_checkpoint(state):
    config = CfgNode({"MODEL": {"SWIN": {"DEPTHS": [2, 2, 6, 2]}}, "SEED": 0})
    config.freeze()
    model = with_prefix("encoder.", state) | {"encoder_k.norm.bias": EXTRA, "queue1": EXTRA}
    return {"model": model, "epoch": 299, "config": config}


def moby_swin_checkpoint(state):
    def in_previous_stage(match):
        return f"layers.{int(match[1]) - 1}.downsample"

    moved = {re.sub(r"layers\.(\d)\.downsample", in_previous_stage, key): value for key, value in state.items()}
    buffers = {"layers.0.blocks.1.attn_mask": EXTRA, "layers.0.blocks.0.attn.relative_position_index": EXTRA}
    return moby_checkpoint(moved | buffers)


MAKE_CHECKPOINT = {
    "resnet50-tv": lambda state: state | {"fc.weight": EXTRA},
    "swav": swav_checkpoint,
    "deepcluster-v2": lambda state: {"state_dict": swav_checkpoint(state)},
    "sela-v2": swav_checkpoint,
    "moco-v2": moco_checkpoint,
    "dino-r50": dict,
    "deit-s": lambda state: state | {"head.weight": EXTRA},
    "dino-s16": dict,
    "moby-deit-s": moby_checkpoint,
    "dino-s8": dino_training_checkpoint,
    "swin-t": lambda state: state | {"head.fc.weight": EXTRA},
    "moby-swin-t": moby_swin_checkpoint,
}


@functools.lru_cache(maxsize=1)
def random_state(timm_name):
    return timm.create_model(timm_name, num_classes=0).state_dict()


@pytest.fixture
def backbone(request, tmp_path):
    """The named backbone, with a checkpoint of random weights in its maker's layout."""
    backbone_class = registry.find(request.param, ["backbone"]).load()
    state = random_state(backbone_class.architecture.timm_name)
    file = tmp_path / "checkpoint.pth"
    torch.save(MAKE_CHECKPOINT[request.param](state), file)
    yield backbone_class(weights=file)
    file.unlink()  # pytest keeps its temporary folders, and each of these files has about 100 MB.


@pytest.mark.parametrize("backbone", MAKE_CHECKPOINT, indirect=True)
def test_each_makers_layout_loads_every_weight(backbone):
    loaded = backbone.build(backbone.describe(), 224).state_dict()
    torch.testing.assert_close(loaded, random_state(backbone.architecture.timm_name), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["swav", "moby-swin-t", "dino-s16"], indirect=True)
def test_each_architecture_gives_features_of_the_declared_shape(backbone):
    check_plugin(backbone, "shapes")
