import pytest

import fscil_registry as registry
from fscil_plugins._common.settings import Settings
from internals import composition_of

PRESETS = [entry.name for entry in registry.entries(["preset"]) if entry.package == "fscil-plugins"]


@pytest.mark.parametrize("preset", [name for name in PRESETS if name not in ("asp", "checkpoint", "frozen")])
@pytest.mark.parametrize(
    ("dataset", "from_scratch"), [("cifar100", True), ("miniimagenet", True), ("cub200", False), ("flowers102", False)]
)
def test_presets_start_from_imagenet_only_where_the_benchmark_does(preset, dataset, from_scratch):
    backbone = composition_of(Settings(preset=preset, dataset=dataset)).backbones[0]
    assert backbone.plugin.untrained == from_scratch


@pytest.mark.parametrize("dataset", ["cifar100", "cub200", "photos"])
def test_the_frozen_preset_trains_no_network(dataset):
    composition = composition_of(Settings(preset="frozen", dataset=dataset))
    assert [member.kind for member in composition.members] == ["backbone", "backbone", "classifier", "aggregator"]
    assert not any(backbone.plugin.untrained for backbone in composition.backbones)
