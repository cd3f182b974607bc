import pytest

import fscil_registry as registry
from fscil_plugins._common.settings import Settings
from internals import composition_of

PRESETS = [entry.name for entry in registry.entries(["preset"]) if entry.package == "fscil-plugins"]
FROZEN = ["frozen", "frozen-large", "frozen-text"]
TRAINING_A_RESNET = [name for name in PRESETS if name not in ("asp", "checkpoint", *FROZEN)]


@pytest.mark.parametrize("preset", TRAINING_A_RESNET)
@pytest.mark.parametrize(
    ("dataset", "from_scratch"), [("cifar100", True), ("miniimagenet", True), ("cub200", False), ("flowers102", False)]
)
def test_presets_start_from_imagenet_only_where_the_benchmark_does(preset, dataset, from_scratch):
    backbone = composition_of(Settings(preset=preset, dataset=dataset)).backbones[0]
    assert backbone.plugin.untrained == from_scratch


@pytest.mark.parametrize(("dataset", "prompts"), [("cifar100", 3), ("imagenet-r", 10), ("photos", 3)])
def test_the_asp_preset_has_more_prompts_on_imagenet_r(dataset, prompts):
    assert composition_of(Settings(preset="asp", dataset=dataset)).classifiers[0].plugin.prompts == prompts


@pytest.mark.parametrize("preset", FROZEN)
@pytest.mark.parametrize("dataset", ["cifar100", "photos"])
def test_the_frozen_presets_train_no_network(preset, dataset):
    composition = composition_of(Settings(preset=preset, dataset=dataset))
    assert {member.kind for member in composition.members} == {"backbone", "classifier", "aggregator"}
    assert not any(backbone.plugin.untrained for backbone in composition.backbones)


@pytest.mark.parametrize("preset", TRAINING_A_RESNET)
def test_presets_for_cub_start_from_the_weights_that_their_rates_were_chosen_for(preset):
    assert composition_of(Settings(preset=preset, dataset="cub200")).backbones[0].plugin.origin == "torchvision"
