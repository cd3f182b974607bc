import pytest

import fscil_registry as registry
from fscil_plugins._common.settings import Settings
from internals import composition_of

PRESETS = [entry.name for entry in registry.entries(["preset"]) if entry.package == "fscil-plugins"]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("dataset", "from_scratch"), [("cifar100", True), ("miniimagenet", True), ("cub200", False), ("flowers102", False)]
)
def test_presets_start_from_imagenet_only_where_the_benchmark_does(preset, dataset, from_scratch):
    backbone = composition_of(Settings(preset=preset, dataset=dataset)).backbones[0]
    assert backbone.plugin.untrained == from_scratch
