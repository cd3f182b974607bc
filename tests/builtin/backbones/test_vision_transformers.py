"""The ViT-B and larger backbones."""

import attrs
import pytest
import timm
import torch
import transformers

import fscil_registry as registry
from fscil_builtin.backbones.vision_transformers import VitBase
from fscil_plugins import fit
from fscil_plugins._benchmark.job import prepare
from fscil_plugins._benchmark.shared_work import SharedWork
from fscil_plugins._common.settings import Settings
from helpers import PHOTO, Pixels
from internals import raw_features

# timm 0.6.7 and 0.6.12, which the prompt methods use, have this file as "vit_base_patch16_224".
PROMPT_METHODS_FILE = (
    "B_16-i21k-300ep-lr_0.001-aug_medium1-wd_0.1-do_0.0-sd_0.0--imagenet2012-steps_20k-lr_0.01-res_224"
)


def test_vit_b16_has_the_weights_of_the_prompt_methods():
    assert timm.get_pretrained_cfg(VitBase.location.removeprefix("timm/")).url.endswith(f"{PROMPT_METHODS_FILE}.npz")


@pytest.mark.network
@pytest.mark.slow
@pytest.mark.parametrize("name", ["dinov2-b", "vit-b16-21k"])
def test_a_port_to_timm_gives_the_features_of_transformers_and_sees_a_small_image_whole(name):
    small = PHOTO.resize((32, 32))
    model = fit({"large": [PHOTO], "small": [small]}, f"{name},np", device="cpu", frame="centre")

    location = registry.find(name, ["backbone"]).load().location
    processor = transformers.AutoImageProcessor.from_pretrained(location)
    uncropped = {"size": {"height": 224, "width": 224}, "do_center_crop": False}
    pixels = [processor(PHOTO, return_tensors="pt"), processor(small, return_tensors="pt", **uncropped)]
    theirs = transformers.AutoModel.from_pretrained(location)(torch.cat([one["pixel_values"] for one in pixels]))
    likeness = torch.cosine_similarity(raw_features(model, [PHOTO, small]), theirs.last_hidden_state[:, 0])
    assert likeness.min() > 0.9999


@pytest.mark.parametrize(
    ("settings", "resize", "is_whole"),
    [
        ({"protocol": "cifar100"}, 256, True),
        ({"protocol": "miniimagenet"}, 256, True),
        ({"protocol": "cub200"}, 256, True),
        ({"protocol": "cifar100", "set": {"Halves.resize": 240}}, 240, False),
    ],
)
def test_a_benchmark_leaves_such_a_backbone_its_size_and_its_normalisation(settings, resize, is_whole, folder):
    class Halves(Pixels):
        def describe(self):
            return attrs.evolve(super().describe(), preprocessing=attrs.evolve(VitBase.preprocessing, resize=256))

    job = prepare(Settings(plugins=[Halves, "np"], dataset=folder, base=4, ways=2, **settings), SharedWork())
    assert job.branches[0].preprocessing == attrs.evolve(VitBase.preprocessing, resize=resize, whole_if_small=is_whole)
