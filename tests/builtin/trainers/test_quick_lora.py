import pytest
import torch
from timm.layers import Attention

from builtin.short_trainings import digits
from fscil_plugins import fit, run
from internals import engine_of

pytestmark = pytest.mark.network

OPTIONS = {"dino.size": 56}
PATCHES = 16


@pytest.mark.slow
def test_one_pass_lifts_a_transformer_on_images_unlike_its_own():
    dataset = (digits(range(10), 0, 100), digits(range(10), 100, 130))

    def last_accuracy(plugins):
        result = run(plugins, dataset=dataset, base=8, ways=2, options=OPTIONS, precision="fp32")
        return result["runs"][0]["final"]["last"]

    assert last_accuracy("dino,quick-lora,np") > last_accuracy("dino,np") + 5


def test_it_trains_nothing_but_its_updates(folder):
    network = engine_of(fit(folder, "dino,quick-lora,np", options={"dino.size": 28})).networks[0]
    assert len(network.trained_names) == 2 * len(network.module.blocks)
    assert all(".qkv.update." in name for name in network.trained_names)
    assert all(block.attn.qkv.update[1].weight.any() for block in network.module.blocks)


def test_steps_leave_out_patches_and_the_tuned_network_sees_them_all(folder, cache):
    seen = []

    def record(layer, inputs):
        if isinstance(layer, Attention):
            seen.append((layer.training, inputs[0].shape[1]))

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        options = OPTIONS | {"quick-lora.dropped_patches": 0.75}
        fit(folder, "dino,quick-lora,np", options=options, precision="fp32")
    assert set(seen) == {(True, 1 + PATCHES // 4), (False, 1 + PATCHES)}
